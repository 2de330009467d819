"""The one training loop, its engines and its checkpoints."""
