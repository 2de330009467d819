"""Writing a stored dataset in other projects' formats."""
