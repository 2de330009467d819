"""Tests of the Triton kernels.

The comparisons run on a GPU if there is one, and otherwise in Triton's interpreter. TRITON_INTERPRET=1
has to be set before Triton is imported, so `test_interpreted.py` starts a process for them. To run some
by hand: `TRITON_INTERPRET=1 pytest tests/ops/triton/compared -k gated`.
"""

import importlib.util
import os

import torch

if importlib.util.find_spec("triton") is None:
    collect_ignore = ["compared", "test_compiled.py", "test_interpreted.py"]
elif os.environ.get("TRITON_INTERPRET") == "1":
    collect_ignore = ["test_compiled.py", "test_interpreted.py"]
elif torch.cuda.is_available():
    collect_ignore = ["test_interpreted.py"]
else:
    collect_ignore = ["compared"]
