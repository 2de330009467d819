"""Batch sources: whole graphs, and samples of one large graph."""
