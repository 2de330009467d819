"""The faults that a model can have and still train."""
