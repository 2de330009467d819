"""From finished runs to tables. Nothing here imports torch."""
