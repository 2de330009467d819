"""`--set task=link`: any source's one graph as a link prediction dataset."""
