"""A user's class as a layer of the stack, or as a whole network."""
