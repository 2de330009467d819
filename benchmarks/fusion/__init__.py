"""Unchanged layers, fused by gnnkit, against eager and compiled PyG."""
