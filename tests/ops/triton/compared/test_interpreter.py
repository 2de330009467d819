"""The checks in `interpreter.py` catch what they are meant to."""

import pytest
import torch
import triton.language as tl

from gnnkit.ops.triton.launch import kernel
from tests.ops.triton.compared.agreement import INTERPRETED


@kernel()
def copy(values, read_from, write_to, write_step):
    i = tl.program_id(0)
    tl.store(values + write_to + i * write_step, tl.load(values + read_from + i))


@pytest.mark.skipif(not INTERPRETED, reason="a GPU's memory is not watched")
@pytest.mark.parametrize(
    ("places", "fault"),
    [
        ((3, 0, 1), "outside"),
        ((0, 3, 1), "outside"),
        ((0, 2, 0), "written twice"),
        ((0, 1, 1), "another writes"),
    ],
)
def test_a_faulty_kernel_is_caught(places, fault):
    values = torch.arange(4.0)
    copy((2,), values, 0, 2, 1)
    assert values.tolist() == [0, 1, 0, 1]
    with pytest.raises(Exception, match=fault):
        copy((2,), values, *places)
