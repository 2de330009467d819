"""Sources that import the user's own files."""
