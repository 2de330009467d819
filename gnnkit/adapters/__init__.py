"""Graphs and layers of DGL and PyG, which are imported only on use."""
