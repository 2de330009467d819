PYTHON ?= python3
BIN := .venv/bin
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile
DEMO := --data-dir demo/data --runs-dir demo/runs

.PHONY: install demo test test-quick test-lowest test-fusion test-cluster gpu-check lint results picture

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
	$(BIN)/pytest $(PARALLEL) $(PYTEST_ARGS)

# About a minute.
QUICK := tests/core tests/files tests/tasks tests/features tests/data/test_format.py tests/data/test_store.py \
    tests/datasets/synthetic/test_blocks.py tests/datasets/user/test_graph6.py tests/datasets/user/test_smiles.py \
    tests/layers/test_pna_and_gcn.py tests/training/test_format.py tests/experiment/test_ids.py \
    tests/reporting/test_command.py tests/reporting/test_formats.py \
    tests/plugins/test_libraries.py tests/models/test_classic_fitted.py tests/datasets/images/test_superpixels.py

test-quick: install
	$(BIN)/pytest $(PARALLEL) $(QUICK) $(PYTEST_ARGS)

# Fusion against plain float64: thousands of random programs, and each of PyG's convolutions.
test-fusion: install
	GNNKIT_TEST_PROGRAMS=2000 $(BIN)/pytest --numprocesses auto tests/ops/lazy $(PYTEST_ARGS)

test-lowest: .venv-lowest/.installed
	.venv-lowest/bin/pytest $(PARALLEL) $(QUICK) $(PYTEST_ARGS)

# Each `name>=floor` of pyproject.toml becomes `name==floor`, but torch stays as constraints.txt pins it.
.venv-lowest/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear $(@D)
	sed -nE '/"torch>/d; s/.*"([a-z0-9-]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml > $(@D)/floors.txt
	grep '^torch==' constraints.txt >> $(@D)/floors.txt
	$(@D)/bin/pip install --quiet --constraint $(@D)/floors.txt --editable '.[test]'
	touch $@

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The marked tables of docs/results.md and README.md, from the records in results/.
results: install
	$(BIN)/python -m tools.results

# The README's picture: the page of some shipped results, as Chromium shows it.
PICTURED := pna mpnn-sum gin monet gcn gatedgcn gat mlp
CHROMIUM ?= chromium

picture: install
	folder=$$(mktemp -d) && trap 'rm -r $$folder' EXIT && \
	$(BIN)/gnnkit report results/zinc $(addprefix --only ,$(PICTURED)) --out $$folder/page.html && \
	$(CHROMIUM) --headless --no-first-run --hide-scrollbars --user-data-dir=$$folder/profile \
	    $(addprefix --disable-,gpu quic background-networking component-update sync) \
	    $$([ $$(id -u) != 0 ] || echo --no-sandbox) --window-size=1100,960 --force-device-scale-factor=1.5 \
	    --screenshot=$$folder/page.png file://$$folder/page.html && \
	$(BIN)/python -c "from PIL import Image; Image.open('$$folder/page.png').quantize(method=2).save('docs/report.png')"

# The executors against a real Ray and a real one-node Slurm. It needs root, on Debian or Ubuntu.
SLURM_PACKAGES := slurmctld slurmd slurm-client munge iproute2
# Slurm resolves no IPv4 address while 127.0.0.1 is the only one, so loopback gets a second.
ONLY_LOOPBACK := ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost

# The namespaces leave the daemons no network but loopback, and end them all when pytest ends.
test-cluster: install
	$(BIN)/python -c 'import ray' 2>/dev/null || $(BIN)/pip install --quiet --constraint constraints.txt 'ray>=2.30'
	sh tests/cluster/install_without_starting.sh $(SLURM_PACKAGES)
	unshare --net --uts --pid --fork --kill-child --mount-proc sh -c \
	    '$(ONLY_LOOPBACK) && GNNKIT_TEST_CLUSTER=1 $(BIN)/pytest tests/cluster $(PYTEST_ARGS); exit $$?'

# What only a GPU can show: agreement, repeatability, resume and speed. It needs no downloads.
NEEDS_A_GPU := import sys, torch; sys.exit(None if torch.cuda.is_available() else \
    f"gpu-check needs an NVIDIA GPU, and torch {torch.__version__} finds none. Nothing was checked.")
NEEDS_TRITON := import torch; from gnnkit.ops.dispatch import why_no_triton; \
    raise SystemExit(why_no_triton(torch.device("cuda", 0)))

# `make gpu-check PYTHON=python3` installs nothing, and uses that Python's own packages.
GPU_PYTHON := $(if $(filter command,$(origin PYTHON)),$(PYTHON),$(BIN)/python)
FIRST_COMMAND := tests/gpu/test_first_command.py

gpu-check: export TRITON_INTERPRET = 0
gpu-check: export GNNKIT_TEST_GPU = 1
gpu-check: export PYTHONPATH := $(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))
# Without the first two lines the tests would pass on the CPU's stand-ins, or skip.
gpu-check: $(if $(filter command,$(origin PYTHON)),,install)
	@$(GPU_PYTHON) -c '$(NEEDS_A_GPU)'
	@$(GPU_PYTHON) -c '$(NEEDS_TRITON)'
	$(GPU_PYTHON) -m pytest $(FIRST_COMMAND)
	$(GPU_PYTHON) -m pytest --numprocesses auto --maxprocesses 12 --ignore $(FIRST_COMMAND) \
	    tests/gpu tests/ops/triton/compared $(PYTEST_ARGS)
	$(GPU_PYTHON) -m benchmarks.gpu --out gpu-check.json $(BENCHMARK_ARGS)
