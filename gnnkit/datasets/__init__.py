"""One module a source of graphs."""
