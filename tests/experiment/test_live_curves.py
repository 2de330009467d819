"""TensorBoard's own reader follows the logs, holding each file open as TensorBoard does."""

import signal
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gnnkit
from gnnkit.core.errors import Stopped
from gnnkit.core.runs import Epoch
from gnnkit.files.tensorboard import CurveLog
from gnnkit.training import loop
from tests.experiment.sweep.small import write_study
from tests.experiment.test_protocols import FOLDS, pairs
from tests.reporting.records import make_spec, write_unfinished

events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")

TINY = {"model.layers": 1, "model.width": 4, "train.backend": "torch"}


def reader(log):
    return events.EventAccumulator(str(log), purge_orphaned_data=False)


def curve(accumulator, tag="mae/val"):
    return [(each.step, each.value) for each in accumulator.Reload().Scalars(tag)]


def expected(history):
    return [(each.epoch, pytest.approx(each.val)) for each in history]


def test_curves_grow_while_a_run_trains_and_through_a_resume(monkeypatch):
    dataset, take_epoch, readers, seen = pairs(folds=FOLDS[:1]), loop.Trainer.take_epoch, [], []

    def watched(trainer, *arguments):
        if trainer.schedule.epochs:
            readers.append(readers[0] if readers else reader(next(Path("logs").rglob("events.*"))))
            seen.append(len(curve(readers[0])))
        whole = take_epoch(trainer, *arguments)
        if trainer.schedule.epochs == 3:
            signal.raise_signal(signal.SIGTERM)
        return whole

    monkeypatch.setattr(loop, "_WORK_PER_SAVE", 0)
    with monkeypatch.context() as patch:
        patch.setattr(loop.Trainer, "take_epoch", watched)
        with pytest.raises(Stopped):
            gnnkit.train("gcn", dataset, epochs=5, settings=TINY, tensorboard="logs")
        (run,) = gnnkit.train("gcn", dataset, epochs=5, settings=TINY, tensorboard="logs")
    assert seen == [1, 2, 3, 4]
    assert curve(readers[0]) == expected(run.history)

    gnnkit.report(tensorboard="afterwards")
    live, afterwards = (next(Path(each).rglob("events.*")) for each in ("logs", "afterwards"))
    assert live.read_bytes() == afterwards.read_bytes()
    (unwatched,) = gnnkit.train("gcn", dataset, epochs=5, settings=TINY, runs_dir="unwatched")
    assert unwatched.result.weights_id == run.result.weights_id


def test_a_study_logs_its_trials_and_the_runs_that_it_skips(cli):
    pairs(name="small", folds=FOLDS[:1])
    tiny = '[set]\ntrain.epochs = 2\ntrain.backend = "torch"\nmodel.layers = 1\nmodel.width = 4'
    gnnkit.sweep(write_study('models = ["gcn"]\nsearch.trials = 1', tiny), jobs=1)
    write_study('models = ["gcn"]\nsearch.trials = 2', tiny)
    assert cli("sweep", "study.toml", "--jobs", 1, "--tensorboard", "logs").exit_code == 0
    runs = gnnkit.sweep("study.toml", status=True).runs
    assert [run.trial for run in runs] == [1, 2, None]
    for run in runs:
        log = "logs" / run.path.absolute().relative_to(Path("runs").absolute())
        assert [step for step, _ in curve(reader(log))] == [1, 2]


@settings(max_examples=15)
@given(before=st.integers(0, 6), cut=st.floats(0, 1), same_run=st.booleans())
def test_a_log_cut_anywhere_or_of_an_earlier_attempt_ends_whole(before, cut, same_run):
    info, log = write_unfinished(make_spec()).info(), Path(f"logs-{before}-{cut}-{same_run}")
    history = [Epoch(i, 1e-3, 1.0, 2.0, 1 / i, 0.5) for i in range(1, 6)]
    earlier = history if same_run else [Epoch(i, 1e-3, 1.0, 2.0, 9.0, 0.5) for i in range(1, 7)]
    CurveLog(log, info).update(earlier[:before])
    file = next(log.rglob("events.*"))
    file.write_bytes(file.read_bytes()[: int(cut * file.stat().st_size)])
    resumed = CurveLog(log, info)
    for epochs in (0, 0, 2, 2, 5):
        resumed.update(history[:epochs])
    assert curve(reader(file)) == expected(history)


@pytest.mark.parametrize(
    "command", [["train", "--model", "gcn", "--dataset", "small"], ["sweep", "study.toml"]]
)
def test_logs_that_cannot_be_written_are_refused_before_anything_trains(command, cli, monkeypatch):
    write_study('models = ["gcn"]')
    done = cli(*command, "--tensorboard", "study.toml/logs")
    assert (done.exit_code, "study.toml/logs: --tensorboard needs a folder" in done.stderr) == (2, True)
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    done = cli(*command, "--tensorboard", "logs")
    assert (done.exit_code, "pip install tensorboard" in done.stderr) == (2, True)
