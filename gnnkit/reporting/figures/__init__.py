"""Figures, for the page and for a paper. Only the modules inside import matplotlib, which is slow."""

KINDS = ("size", "time", "curves", "loss", "trials", "setting")
ENDINGS = (".pdf", ".svg", ".png")
