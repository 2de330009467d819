"""Batch sources that train on samples of one large graph. Scoring always uses the whole graph."""
