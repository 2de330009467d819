# What only a GPU can show: agreement, repeatability, resume and speed. It needs no downloads.

.PHONY: gpu-check

NEEDS_A_GPU := import sys, torch; sys.exit(None if torch.cuda.is_available() else \
    f"gpu-check needs an NVIDIA GPU, and torch {torch.__version__} finds none. Nothing was checked.")
NEEDS_TRITON := import torch; from gnnkit.ops.dispatch import why_no_triton; \
    raise SystemExit(why_no_triton(torch.device("cuda", 0)))

# Without these two guards the tests would pass on the CPU's stand-ins, or skip.
gpu-check: export TRITON_INTERPRET = 0
gpu-check: install
	@.venv/bin/python -c '$(NEEDS_A_GPU)'
	@.venv/bin/python -c '$(NEEDS_TRITON)'
	GNNKIT_TEST_GPU=1 .venv/bin/pytest --numprocesses auto --maxprocesses 4 tests/gpu tests/ops/triton/compared $(PYTEST_ARGS)
	.venv/bin/python -m benchmarks.gpu $(BENCHMARK_ARGS)
