"""Users' encodings and rewirings, and the order in which they and the built-in features are applied."""
