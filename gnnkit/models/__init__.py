"""The layer stack, its input maps and heads, and how a model is built from its spec."""
