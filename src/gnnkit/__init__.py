"""Fast, repeatable benchmarks for graph neural networks."""
