"""What the test over all models cannot ask of GraphSNN and the classic models, and why."""

# Relabelling the nodes changes the output. All but the last are tied to one numbering of one graph, and
# SAGPool gives a tie between scores to the earlier node.
ORDER_DEPENDENT = {"deepwalk", "lle", "sne", "graph-factorisation", "spectral", "sagpool"}

# The task's loss never reaches these: they are trained on random walks beforehand, and then fixed.
WITHOUT_GRADIENT = {"graphsage-unsupervised": ("encoder.*",)}

# They have no parameters.
NOT_NEURAL = {"boosted-fingerprint", "wl-kernel"}
