"""One file a layer. The file's name is the model's name."""
