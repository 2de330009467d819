.PHONY: results

# The marked tables of docs/results.md and README.md, from the records in results/.
results: install
	$(BIN)/python -m tools.results
