"""Applying finished runs to new graphs."""
