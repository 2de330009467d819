"""Searches whose runs are scored by a formula in place of training."""

import math
import random
from pathlib import Path

import numpy as np
import pytest

import gnnkit
from gnnkit.core.errors import Diverged
from gnnkit.core.files import write_json
from gnnkit.core.runs import Environment, Epoch, RunFolder, RunResult, find_runs
from gnnkit.core.spec import STOPPED_BY_SEARCH
from gnnkit.executors.local import Local
from gnnkit.experiment import scheduler
from gnnkit.experiment.first_batch import Trials
from gnnkit.experiment.protocols import group_runs
from gnnkit.tasks.metrics import find_metric
from gnnkit.training.schedule import Schedule
from tests.experiment.test_protocols import FOLDS, pairs

RATES = '[search.space]\n"optim.lr" = { log = [1e-4, 1.0] }\n'


def error(spec, epoch=9):
    return abs(math.log10(spec.settings.optim.lr) + 1.5 - spec.fold / 2) + 1 / epoch


@pytest.fixture(autouse=True)
def trained(monkeypatch):
    """The specs that were trained. A rate above 0.5 diverges."""
    specs = []

    def train_task(task, folder, placement):
        spec, metric, history = task.spec, find_metric(task.spec.settings.train.metric or "mae"), []
        specs.append(spec)
        if spec.settings.optim.lr > 0.5:
            raise Diverged("the loss turned NaN")
        schedule = Schedule(spec.settings, metric, spec.search)
        while not schedule.stopped_by:
            number = len(history) + 1
            history.append(Epoch(number, 0.0, 0.0, 1 / number, metric.badness(error(spec, number)), 0.0))
            schedule.observe(history[-1])
        val, test = history[-1].val, None if spec.is_selection else float(spec.seed)
        result = RunResult(
            **{"run_id": spec.run_id, "config_id": spec.config_id, "spec": spec, "settings": {}, "params": 1},
            **{"val": val, "test": test, "val_last_epoch": val, "test_last_epoch": test, "checkpoints": {}},
            **{"epochs": len(history), "best_epoch": 1, "stopped_by": schedule.stopped_by, "weights_id": ""},
            environment=Environment("cpu", "", 1, "", {}),
            metric=metric.name,
            seconds_per_epoch=0.0,
        )
        write_json(folder.history_file, history)
        write_json(folder.result_file, result)

    monkeypatch.setattr(scheduler, "train_task", train_task)
    monkeypatch.setattr(Trials, "take", lambda *_, **__: None)
    monkeypatch.setattr(RunFolder, "verify_checkpoints", lambda *_: None)
    pairs(folds=FOLDS[:1])
    return specs


def sweep(search, top='models = ["gcn"]', **options):
    text = f'datasets = ["pairs"]\nset.train.epochs = 9\n{top}\n[search]\n{search}'
    Path("study.toml").write_text(text)
    return gnnkit.sweep("study.toml", jobs=1, **options)


def drawn(result, model=None):
    return [(r.grid, r.val, r.detail) for r in result.runs if r.trial and model in (None, r.model)]


def groups(folder="runs"):
    return group_runs((run, run.result()) for run in find_runs([folder]) if run.finished)


@pytest.mark.parametrize("method", ["tpe", "random"])
def test_the_order_in_which_trials_end_and_any_stops_change_nothing(method, monkeypatch):
    search = f'method = "{method}"\ntrials = 11\nstop_after = 2\n{RATES}'
    expected = drawn(sweep(search))
    rng, in_order = random.Random(0), Local.map

    def shuffled_and_cut(self, work, tasks):
        for ending in in_order(self, work, rng.sample(tasks, len(tasks))):
            yield ending
            if rng.random() < 0.4:
                raise KeyboardInterrupt

    monkeypatch.setattr(Local, "map", shuffled_and_cut)
    stops, result = 0, None
    while result is None:
        try:
            result = sweep(search, runs_dir="stopped")
        except KeyboardInterrupt:
            stops += 1
    assert (drawn(result), stops > 1) == (expected, True)


def test_more_trials_go_on_from_the_old_ones_and_make_one_row(trained):
    top, winners = 'models = ["gcn"]\nseeds = [3, 4]', []
    for trials in (1, 6, 13, 14):
        result = sweep(f"trials = {trials}\n{RATES}", top)
        winners.append(result.winners[0].settings)
        (group,) = groups()
        assert (group.trials, group.scores, group.expected) == (trials, [3, 4], 2)
        assert group.info.spec.candidate == winners[-1]
        assert group.info.spec.search.vals == tuple(val for _, val, _ in drawn(result))
    assert winners[0] != winners[2] == winners[3]
    assert len(trained) == 14 + 2 * len({str(each) for each in winners})
    assert drawn(result) == drawn(sweep(f"trials = 14\n{RATES}", top, runs_dir="at-once"))
    sweep(f"trials = 13\n{RATES}", top)
    assert groups()[0].trials == 14


def test_stored_trials_stand_whatever_optuna_would_draw_now(monkeypatch, trained):
    first = sweep(f"trials = 5\n{RATES}")
    monkeypatch.setattr("gnnkit.experiment.tuning.tuner.derive_seed", lambda *_: 1)
    assert drawn(sweep(f"trials = 5\n{RATES}")) == drawn(first)
    assert drawn(sweep(f"trials = 5\n{RATES}", runs_dir="new")) != drawn(first)


@pytest.mark.parametrize("metric", ["mae", "f1"])
def test_tpe_closes_in_on_the_best_rate_in_either_direction(metric):
    def late_errors(method):
        result = sweep(f'method = "{method}"\ntrials = 28\n{RATES}', f'models = ["gcn"]\n{setting}')
        assert abs(result.winners[0].val) == min(abs(val) for _, val, _ in drawn(result) if val)
        return np.median([abs(math.log10(grid["optim.lr"]) + 1.5) for grid, _, _ in drawn(result)[12:]])

    setting = f'set.train.metric = "{metric}"'
    assert late_errors("tpe") < 0.6 * late_errors("random")


@pytest.mark.parametrize("metric", ["mae", "f1"])
def test_a_trial_stops_where_it_is_behind_the_median_of_earlier_waves(metric, trained):
    top = f'models = ["gcn"]\nset.train.metric = "{metric}"'
    result = sweep(f'method = "random"\ntrials = 12\nwave = 3\nstop_after = 2\n{RATES}', top)
    whole, stopped = [], 0
    for start in range(0, 12, 3):
        bar = np.median([error(spec) for spec in whole]) if whole else math.inf
        for spec in (each for each in trained[start : start + 3] if each.settings.optim.lr <= 0.5):
            run = RunFolder.of(spec, Path("runs")).result()
            behind = error(spec) > bar  # the curves are parallel, so the first look decides
            assert (run.epochs, run.stopped_by == STOPPED_BY_SEARCH) == (2 if behind else 9, behind)
            assert list(spec.search.bars) == ([2, 4, 8] if start else [])
            whole, stopped = whole + [spec] * (not behind), stopped + behind
    assert 0 < stopped < 9
    assert (result.winners[0].trials, trained[-1].search.bars) == (12, {})


def test_every_model_gets_the_same_trials_from_the_default_space_and_a_part_adds_to_it():
    parts = '[[parts]]\nmodels = ["gcn", "gin"]\n[[parts]]\nmodels = ["gat"]\nset.model.dropout = 0.1\n'
    search = f'method = "random"\ntrials = 5\n{parts}search.space.model.layers = {{ range = [1, 6] }}'
    assert len(sweep(search, "seeds = [1, 2]", status=True).runs) == 3 * (5 + 2)
    result = sweep(search, "seeds = [1, 2]")
    assert [(each.trials, len(each.paths)) for each in result.winners] == [(5, 2)] * 3
    assert drawn(result, "gcn") == drawn(result, "gin")
    assert drawn(result, "gcn")[0][0] == {"model.dropout": 0, "optim.lr": 1e-3, "optim.weight_decay": 0}
    for point, _, _ in drawn(result, "gat"):
        assert point.keys() == {"model.layers", "optim.lr", "optim.weight_decay"}
        assert point["model.layers"] in range(1, 7)


def test_a_small_space_is_tried_once_through():
    result = sweep("trials = 9\n[search.space]\noptim.lr = [0.1, 0.01]\nmodel.layers = { range = [1, 3] }")
    points = sorted(tuple(grid.values()) for grid, _, _ in drawn(result))
    assert points == [(layers, rate) for layers in (1, 2, 3) for rate in (0.01, 0.1)]
    assert result.winners[0].trials == 6


def test_each_point_of_a_grid_has_a_search_of_its_own():
    result = sweep(f"trials = 3\n{RATES}", 'models = ["gcn"]\ngrid.model.residual = [true, false]')
    assert [group.trials for group in groups()] == [3, 3]
    (winner,) = result.winners
    assert (winner.trials, winner.settings.keys()) == (6, {"model.residual", "optim.lr"})


def test_each_fold_of_a_dataset_is_searched_apart_on_the_first_seed(trained):
    pairs()
    result = sweep(f"trials = 6\n{RATES}", 'models = ["gcn"]\nseeds = [1, 2]\ngrid.model.layers = [1, 2]')
    (group,) = groups()
    assert (group.info.spec.protocol, group.trials, group.scores) == ("nested", 6, [12] * 3 + [22] * 3)
    assert group.changes["optim.lr"] == {"log": [1e-4, 1.0]}
    for fold in range(3):
        trials = [spec for spec in trained if spec.fold == fold and spec.is_selection]
        finals = [spec for spec in trained if spec.fold == fold and not spec.is_selection]
        assert [spec.seed for spec in trials] == [1] * 6
        best = min((spec for spec in trials if spec.settings.optim.lr <= 0.5), key=error)
        assert [spec.settings for spec in finals] == [best.settings] * 6
    assert result.failures == []


def test_a_search_in_which_every_trial_fails_says_so():
    result = sweep("trials = 2\n[search.space]\noptim.lr = [1, 2]")
    assert result.failures == ["gcn on pairs: every trial diverged or ran out of memory"]


@pytest.mark.parametrize(
    ("ending", "loses"), [("its worker died with SIGKILL(-9)", True), ("Slurm job 7 was cancelled", False)]
)
def test_a_trial_that_is_cut_off_is_waited_for_unless_memory_ended_it(ending, loses, monkeypatch):
    in_order = Local.map

    def first_one_ends(self, work, tasks):
        doomed = [task for task in tasks if task.spec.is_selection and task.spec.search.trial == 1]
        yield from ((task, ending) for task in doomed)
        yield from in_order(self, work, [task for task in tasks if task not in doomed])

    with monkeypatch.context() as patch:
        patch.setattr(Local, "map", first_one_ends)
        result = sweep(f"trials = 6\n{RATES}")
    assert (len(result.winners), len(result.failures)) == ((1, 0) if loses else (0, 1))
    if not loses:
        assert drawn(sweep(f"trials = 6\n{RATES}")) == drawn(sweep(f"trials = 6\n{RATES}", runs_dir="whole"))


def test_a_label_is_stored_and_can_be_edited_without_training(trained):
    def stored(label):
        part = f'[[parts]]\nmodels = ["gin"]\n[[parts]]\nmodels = ["gcn"]\n{label}'
        Path("study.toml").write_text(f'datasets = ["pairs"]\nset.train.epochs = 1\n{part}')
        gnnkit.sweep("study.toml", jobs=1)
        return {run.result().spec.model.name: run.result().spec.label for run in find_runs(["runs"])}

    assert stored("label = 'Ours & [b]50%'") == {"gin": None, "gcn": "Ours & [b]50%"}
    assert stored("label = 'Übel'") == {"gin": None, "gcn": "Übel"}
    assert stored("") == {"gin": None, "gcn": None}
    assert len(trained) == 2


def test_parts_that_overlap_share_their_search(trained):
    parts = "[[parts]]\nseeds = [1, 2]\nlabel = 'A'\n[[parts]]\nseeds = [1, 3]"
    sweep(f"trials = 2\n{RATES}{parts}")
    assert [(spec.seed, spec.label) for spec in trained] == [(seed, "A") for seed in (1, 1, 1, 2, 3)]

    with pytest.raises(gnnkit.InputError, match="same runs as the one labelled 'A'"):
        sweep(f"trials = 2\n{RATES}{parts}\nlabel = 'B'")
