"""The explicit vectors, and the small matrix products on them, that the kernels are written in."""
