PYTHON ?= python3
BIN := .venv/bin
DEMO := --data-dir demo/data --runs-dir demo/runs

.PHONY: install demo test lint

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/gnnkit generate cluster --n 500 --data-dir demo/data
	for model in mlp gcn; do \
	    $(BIN)/gnnkit train --model $$model --dataset cluster --seeds 41,95 --epochs 15 \
	        --params 30k --set train.batch_size=16 --set optim.schedule=cosine $(DEMO) || exit; \
	done
	$(BIN)/gnnkit report demo/runs

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

include cluster.mk
include gpu.mk
include results.mk
