.PHONY: results

# docs/results.md, its plots and the ZINC table of README.md, from the records in results/.
results: install
	$(BIN)/python -m tools.results_page
