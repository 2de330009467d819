"""Finding and hashing users' code."""
