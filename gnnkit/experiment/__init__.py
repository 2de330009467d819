"""From what a user asks for to runs, scores and tables. Torch is imported only to train or score."""
