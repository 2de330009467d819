"""Writes docs/results.md, its plots and the README's ZINC table from the records in results/."""
