"""Losses and metrics for node, edge and graph targets."""
