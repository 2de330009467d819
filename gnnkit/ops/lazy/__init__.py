"""Fusion of users' layers: gathered rows stay an expression until a kernel is generated for it."""
