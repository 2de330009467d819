"""Sources of graphs by kind, and the machinery that stores what they yield. `source.py` has their table."""
