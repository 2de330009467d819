"""The user's graphs as tables of nodes, edges and graphs, or in files that are read as such tables."""
