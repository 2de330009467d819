"""The source of the TU collection."""
