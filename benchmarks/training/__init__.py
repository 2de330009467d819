"""Whole training epochs in gnnkit, DGL and PyG."""
