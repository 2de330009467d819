"""The ways to take a training step, and the choice among them."""
