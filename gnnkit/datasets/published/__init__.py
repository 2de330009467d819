"""Sources that import other projects' datasets."""
