"""What can be shown of the GPU path without one. The meta device refuses mixed devices and host reads."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.batching.parts import Parts
from gnnkit.experiment.plan import plan_runs
from gnnkit.ops.ranges import Ranges
from gnnkit.training.model import new_model


@pytest.mark.parametrize("model", ["mlp", "gcn", "pna", "gatedgcn-e", "gat", "gin", "graphsage", "monet"])
def test_a_step_stays_on_its_device(data, model):
    meta, spec = torch.device("meta"), plan_runs(model, data, settings={"model.width": 40})[0]
    parts = Parts(data, spec, meta)
    batches, statistics = parts.for_training()
    built, batch = new_model(spec, parts.schema, statistics, meta), next(batches.epoch())
    built.task.loss(built.network(batch.graph).levels, batch.targets).backward()
    assert next(built.network.parameters()).grad.is_meta


class OffTheCpu(torch.Tensor):
    is_cpu = False


@given(st.lists(st.integers(0, 4), min_size=1), st.randoms())
def test_both_ways_of_gathering_give_the_slices(counts, random):
    offsets, members = np.cumsum([0, *counts]), np.array(random.choices(range(len(counts)), k=5))
    values, shifts = torch.arange(offsets[-1], dtype=torch.int32), 100 * torch.arange(6)
    slices = [values[offsets[member] : offsets[member + 1]].tolist() for member in members]
    ranges = Ranges(offsets, members)
    Ranges.move([Ranges(offsets, members[:2]), ranges], torch.device("cpu"))
    for held in (values, values.as_subclass(OffTheCpu)):
        assert ranges.take(held).tolist() == [value for each in slices for value in each]
        shifted = [100 * place + value for place, each in enumerate(slices) for value in each]
        assert ranges.take_shifted(held, shifts).tolist() == shifted
