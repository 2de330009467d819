"""The published settings of each model and dataset, and how a user's are laid over them. No torch."""
