"""One file for each network that is not the plain stack."""
