import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gnnkit
from gnnkit.batching.parts import Parts
from gnnkit.batching.statistics import fit_statistics
from gnnkit.core.errors import InputError
from gnnkit.core.settings import parse_size
from gnnkit.data.columns import concatenate, take
from gnnkit.data.records import GraphRecord, Split
from gnnkit.data.schema import LEVELS, Field, Schema
from gnnkit.experiment.plan import plan_runs
from tests.data.builders import EVERY_KIND, random_records, stored

STREAMED = {"data.max_memory": "1kB"}
SCHEMA = Schema(
    (Field("x", "node", "input", "float32", (64,)), Field("y", "graph", "target", "float32")),
    target_scaling="standard",
)


def rings(count, nodes):
    rng, ring = np.random.default_rng(0), np.arange(nodes)
    fields = (({"x": rng.random((nodes, 64), np.float32)}, {}, {"y": rng.random()}) for _ in range(count))
    return [GraphRecord(nodes, ring, np.roll(ring, 1), *each) for each in fields]


def parts_of(dataset, settings):
    return Parts(dataset, plan_runs("gcn", dataset, settings=settings)[0], torch.device("cpu"))


def contents(source, epoch):
    return [
        [b.graph.src, b.graph.in_ptr, b.graph.node_ptr, *(getattr(b.graph, k) for k in LEVELS), b.targets]
        for b in source.epoch(epoch)
    ]


@pytest.mark.parametrize("changed", [{}, {"train.by_size": True}, {"train.batches_per_epoch": 3}])
def test_streamed_batches_and_statistics_are_the_resident_ones(changed):
    order = np.random.default_rng(0).permutation(200)
    dataset = stored(random_records(200), EVERY_KIND, [Split(*np.split(order, [150, 190]))], shard_size=70)
    settings = {"train.batch_size": 7, "data.features": "degree", **changed}
    held, streamed = parts_of(dataset, settings), parts_of(dataset, settings | STREAMED)
    assert (held.streams, streamed.streams) == (False, True)
    (ours, our_statistics), (theirs, their_statistics) = streamed.for_training(), held.for_training()
    assert our_statistics == their_statistics
    for pair in [(ours, theirs), (streamed.for_scoring("val"), held.for_scoring("val"))]:
        torch.testing.assert_close(*(contents(each, 2) for each in pair), rtol=0, atol=0, equal_nan=True)
    assert "degree" in next(ours.epoch()).graph.node


def test_streaming_gives_the_same_run_and_leaves_no_file():
    dataset = stored(rings(20, 5), SCHEMA)
    settings, files = {"model.width": 4, "train.batch_size": 6}, sorted(dataset.path.iterdir())
    (held,) = gnnkit.train("gcn", dataset, epochs=2, settings=settings, runs_dir="held")
    (streamed,) = gnnkit.train("gcn", dataset, epochs=2, settings=settings | STREAMED, runs_dir="streamed")
    for key in ("run_id", "weights_id", "test"):
        assert getattr(streamed.result, key) == getattr(held.result, key)
    assert streamed.result.spec.changes == held.result.spec.changes
    assert sorted(dataset.path.iterdir()) == files


def test_a_streamed_epoch_and_its_statistics_hold_a_small_share_of_the_dataset():
    dataset = stored(rings(1500, 12), SCHEMA, shard_size=50)

    def peak(settings):
        parts = parts_of(dataset, {"train.batch_size": 32, **settings})
        next(parts.for_scoring("val").epoch())  # loads the kernels
        tracemalloc.start()
        try:
            assert sum(batch.graph.num_graphs for batch in parts.for_training()[0].epoch()) == 1200
            return tracemalloc.get_traced_memory()[1] / dataset.nbytes
        finally:
            tracemalloc.stop()

    assert peak(STREAMED) < 0.3 < 0.8 < peak({})


@given(st.integers(0, 1000), st.integers(1, 9))
def test_statistics_in_pieces_are_those_of_the_whole(seed, count):
    rng = np.random.default_rng(seed)
    y = (1e4 + rng.normal(size=9)).astype(np.float32)
    y[1:][rng.random(8) < 0.3] = np.nan
    path = [0, 1, 1, 2], [1, 0, 2, 1]
    graphs = concatenate([GraphRecord(3, *path, {"x": np.ones((3, 64))}, {}, {"y": k}) for k in y], SCHEMA)
    fitted = fit_statistics(SCHEMA, (take(graphs, each) for each in np.array_split(np.arange(9), count)))
    assert fitted.mean_log_degree == pytest.approx((2 * np.log(2) + np.log(3)) / 3)
    assert fitted.targets["graph"].offset == pytest.approx([np.nanmean(y.astype(float))], rel=1e-12)
    assert fitted.targets["graph"].scale == pytest.approx([np.nanstd(y.astype(float)) or 1], rel=1e-9)


@pytest.mark.parametrize(("size", "count"), [(7, 7), ("1.5 GB", 15 * 10**8), ("2mib", 2**21), ("3k", 3000)])
def test_sizes_are_read(size, count):
    assert parse_size(size) == count


@pytest.mark.parametrize("size", ["lots", "0MB", -1, 0.5, "2 parsecs"])
def test_a_bad_size_is_refused(size):
    with pytest.raises(InputError, match=r"data\.max_memory"):
        parts_of(stored(rings(3, 2), SCHEMA), {"data.max_memory": size})
