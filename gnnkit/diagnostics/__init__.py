"""Examining a model without training it."""
