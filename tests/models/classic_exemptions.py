"""What the test over all models cannot ask of GraphSNN and the classic models, and why."""

# Relabelling the nodes changes the output. The first two are tied to one numbering of one graph, and
# SAGPool gives a tie between scores to the earlier node.
ORDER_DEPENDENT = {"deepwalk", "spectral", "sagpool"}

# The task's loss never reaches these: they are trained on random walks beforehand, and then fixed.
WITHOUT_GRADIENT = {"graphsage-unsupervised": ("encoder.*",)}

# It has no parameters.
NOT_NEURAL = {"wl-kernel"}
