"""A longer run goes on from a shorter one only where that gives the bits of a fresh run."""

from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from gnnkit.core.files import write_json
from gnnkit.core.runs import RunFolder
from gnnkit.training.loop import Trainer
from tests.molecules import molecules

# The rate is cut on both sides of epoch 10, and `weights_id` is that of the last epoch.
PLATEAU = {"optim.patience": 0, "optim.factor": 0.9, "optim.lr": 0.2, "train.select": "last"}


@pytest.fixture
def data():
    return molecules(train=24)


@pytest.fixture
def counted(train):
    """The run, and how many epochs were computed for it."""

    def run(epochs, settings=None, **options):
        with mock.patch.object(Trainer, "take_epoch", autospec=True, side_effect=Trainer.take_epoch) as taken:
            return train("gcn", epochs=epochs, settings=settings, **options), taken.call_count

    return run


def outcome(run):
    curve = [replace(epoch, seconds=0) for epoch in run.history]
    return run.result.weights_id, run.result.test, run.result.test_last_epoch, run.result.stopped_by, curve


def test_ten_epochs_extended_to_twenty_are_a_fresh_twenty(counted):
    short, _ = counted(10, PLATEAU)
    before = {path: path.read_bytes() for path in short.path.iterdir()}
    (extended, computed), (fresh, all_of_them) = counted(20, PLATEAU), counted(20, PLATEAU, runs_dir="fresh")
    assert (computed, all_of_them) == (10, 20)
    assert outcome(extended) == outcome(fresh)
    assert extended.result.best_epoch > 10
    assert fresh.history[0].lr > fresh.history[9].lr > fresh.history[19].lr
    assert (extended.result.continued_from, fresh.result.continued_from) == (short.result.run_id, None)
    assert before == {path: path.read_bytes() for path in short.path.iterdir()}


@pytest.mark.parametrize(
    ("first", "second", "computed"),
    [
        ({"optim.schedule": "step", "optim.milestones": [1]}, {}, 2),
        ({"optim.schedule": "cosine", "optim.warmup": 2}, {}, 2),  # it had not begun to fall
        ({"optim.schedule": "cosine"}, {}, 5),
        ({"optim.warmup": 1}, {"optim.warmup": 2}, 5),
        ({}, {"model.dropout": 0.2}, 5),
    ],
)
def test_it_goes_on_only_where_the_epochs_so_far_were_the_same(counted, first, second, computed):
    counted(3, first)
    extended, count = counted(5, first | second)
    assert count == computed
    assert outcome(extended) == outcome(counted(5, first | second, runs_dir="fresh")[0])


@settings(max_examples=4)
@given(
    schedule=st.sampled_from(["plateau", "cosine", "constant"]),
    lengths=st.lists(st.integers(2, 5), min_size=2, max_size=2, unique=True),
    warmup=st.integers(0, 1),
    early_stop=st.sampled_from([None, 1]),
)
def test_an_earlier_run_never_changes_the_outcome(
    counted, tmp_path_factory, schedule, lengths, warmup, early_stop
):
    given = {
        "optim.schedule": schedule,
        "optim.warmup": warmup,
        "train.early_stop": early_stop,
        "optim.lr": 0.3,
    }
    shared, apart = tmp_path_factory.mktemp("shared"), tmp_path_factory.mktemp("apart")
    counted(lengths[0], given, runs_dir=shared)
    second, fresh = (counted(lengths[1], given, runs_dir=folder)[0] for folder in (shared, apart))
    assert outcome(second) == outcome(fresh)


@pytest.mark.parametrize("fault", ["threads", "versions", "notes", "damage", "history", "seed"])
def test_a_run_that_is_not_known_to_repeat_is_passed_over(counted, fault):
    short, _ = counted(1, seed=1 if fault == "seed" else 41)
    folder, environment = RunFolder(short.path), short.result.environment
    changes = {
        "threads": {"environment": replace(environment, threads=2)},
        "versions": {"environment": replace(environment, versions={"torch": "1.0"})},
        "notes": {"notes": ("was resumed on other hardware",)},
    }
    write_json(folder.result_file, replace(short.result, **changes.get(fault, {})))
    if fault == "damage":
        folder.checkpoint_file("last").write_bytes(b"")
    if fault == "history":
        folder.history_file.unlink()
    assert counted(2)[1] == 2
