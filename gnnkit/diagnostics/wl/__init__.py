"""Which graphs colour refinement, or a model, tells apart."""
