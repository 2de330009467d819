"""Whole networks: the layer stack, pooling models and their heads."""
