"""One file a layer. `recipes/model_classes.py` gives each its name."""
