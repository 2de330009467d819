"""`make test-fusion` runs thousands of these."""

import os
from dataclasses import replace

import pytest
import torch

from gnnkit.training.runtime import repeatable
from tests.ops.lazy.comparing import assert_as_plain
from tests.ops.lazy.programs import Program

COUNT = int(os.environ.get("GNNKIT_TEST_PROGRAMS", "32"))


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_program_gives_plain_torchs_values_and_gradients(seed):
    program = Program(seed)
    fusion, order = {5: ("maps", 1), 6: ("kernels", 0), 7: ("kernels", 2)}.get(seed % 8, ("kernels", 1))
    # The hand-written kernels have no second derivatives.
    g = replace(program.graph, backend="torch") if order == 2 else program.graph
    with repeatable(torch.device("cpu"), threads=3 if seed % 8 == 4 else 1):
        assert_as_plain(program.function, g, *program.inputs, fusion=fusion, order=order, said=program.text)
