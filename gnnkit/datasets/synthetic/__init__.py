"""Sources that draw random graphs."""
