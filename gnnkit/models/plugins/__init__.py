"""A user's class as a layer of the stack."""
