"""From a name in the catalogue, through a source, to a stored dataset."""
