import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch

import gnnkit
from gnnkit.batching.parts import Parts
from gnnkit.core.errors import InputError
from gnnkit.core.files import write_json
from gnnkit.core.runs import Environment, Epoch, Failure, RunFolder, RunResult, find_runs
from gnnkit.core.spec import DatasetRef, ModelRef, RunSpec, Settings
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field, Schema
from gnnkit.data.splits import stratified_folds
from gnnkit.experiment.plan import plan_runs
from gnnkit.experiment.protocols import group_runs, next_specs, undecided_folds
from tests.data.builders import stored

RUNS = Path("runs")
SMALL = {"model.width": 4, "model.layers": 1}
RATES = {"optim.lr": [0.1, 0.01]}
SCHEMA = Schema((Field("x", "node", "input", "float32", (1,)), Field("y", "graph", "target", "float32")))
FOLDS = stratified_folds(np.zeros(12), 3, 0)


def pairs(shifted=(), name="pairs", folds=FOLDS):
    """Graph k has the input k, and the target k unless it is `shifted`."""
    graphs = [GraphRecord(2, [0, 1], [1, 0], {"x": np.full((2, 1), k)}) for k in range(12)]
    graphs = [replace(each, graph={"y": -50 if k in shifted else k}) for k, each in enumerate(graphs)]
    return stored(graphs, SCHEMA, folds, name=name, shard_size=12)


def finish(spec, val=0.0, test=0.0, metric="accuracy", curve=()):
    """Leave what a run of the spec would."""
    result = RunResult(
        **{"run_id": spec.run_id, "config_id": spec.config_id, "spec": spec, "settings": {}, "params": 1},
        **{"val": val, "test": test, "val_last_epoch": val, "test_last_epoch": test - 1, "metric": metric},
        **{"epochs": len(curve), "best_epoch": 1, "stopped_by": "", "seconds_per_epoch": 0.0},
        environment=Environment("cpu", "", 1, "", {}),
        weights_id="",
        checkpoints={},
    )
    folder = RunFolder.of(spec, RUNS)
    write_json(folder.result_file, result)
    write_json(folder.history_file, [Epoch(k, 0.0, 0.0, 0.0, each, 0.0) for k, each in enumerate(curve, 1)])


def groups(score="best"):
    return group_runs([(run, run.result()) for run in find_runs([RUNS])], score)


def rates(specs):
    return [spec.settings.optim.lr for spec in specs]


def test_the_id_of_a_run_from_before_these_settings_is_unchanged():
    settings = msgspec.convert({"model": {"width": 8}, "optim": {}, "train": {}, "data": {}}, Settings)
    spec = RunSpec(DatasetRef("zinc", "abc"), ModelRef("gcn", layer="gcn"), settings, 41, folds=3)
    assert spec.run_id == "2fbe46c3292d991ef70d08eafa35ea7c4e657b4acae5041037c6fca735d6e392"


def test_planning_needs_no_torch():
    pairs()
    code = (
        "import sys, pathlib, gnnkit; from gnnkit.experiment import plan, protocols;"
        "specs = plan.plan_runs('gcn', gnnkit.load_dataset('pairs'), protocol='nested');"
        "print(len(protocols.next_specs(specs, pathlib.Path('runs'))), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["9", "False"]


def test_k_fold_counts_each_run_once_and_expects_the_missing_ones():
    planned = plan_runs("gcn", pairs(), seeds=[1, 2])
    for number, spec in enumerate(planned[:4]):
        finish(spec, test=number)
    assert next_specs(planned, RUNS) == planned[4:]
    assert next_specs(planned, RUNS, {planned[4].run_id}) == planned[5:]
    (group,) = group_runs(2 * [(run, run.result()) for run in find_runs([RUNS])])
    assert (group.scores, group.expected, group.optimistic) == ([0, 1, 2, 3], 6, False)


@pytest.mark.parametrize(("metric", "winners"), [("accuracy", [0.1, 0.01, 0.01]), ("mae", [0.01, 0.1, 0.01])])
def test_nested_chooses_on_validation_and_pools_different_winners(metric, winners):
    planned = plan_runs("gcn", pairs(), protocol="nested", grid=RATES)
    for spec, val in zip(planned[:-1], [2, 1, 1, 2, 5], strict=True):
        finish(spec, val, -val, metric)
    assert [spec.fold for spec in next_specs(planned, RUNS)] == [2, 0, 0, 0, 1, 1, 1]
    assert [(group.scores, group.expected) for group in groups()] == [([], 3)]

    finish(planned[-1], 5, 99, metric)
    finals = next_specs(planned, RUNS)
    assert rates(finals) == np.repeat(winners, 3).tolist()
    assert len({(spec.seed, spec.fold) for spec in finals}) == 9
    for number, spec in enumerate(finals[:-1]):
        finish(spec, test=number, metric=metric)
    assert groups()[0].scores == [1, 4]

    finish(finals[-1], test=8, metric=metric)
    (group,) = groups()
    assert (group.scores, group.expected, group.changes) == ([1, 4, 7], 3, RATES)
    assert groups("last")[0].scores == [0, 3, 6]
    assert next_specs(planned, RUNS) == []


def test_a_candidate_that_diverged_loses_but_one_that_crashed_is_waited_for():
    planned = plan_runs("gcn", pairs(), protocol="nested", grid=RATES)
    diverged = "the loss turned NaN at step 1 of epoch 1"
    for spec, cause in zip(planned, [diverged, None, "out of memory", None, diverged, diverged], strict=True):
        failure = Failure(cause, diverged=cause == diverged)
        write_json(RunFolder.of(spec, RUNS).failure_file, failure) if cause else finish(spec)
    assert [(spec.fold, spec.is_selection) for spec in next_specs(planned, RUNS)] == [(1, True)] + 3 * [
        (0, False)
    ]
    assert undecided_folds(planned, RUNS) == ["gcn on pairs, seed 41, fold 2: every candidate diverged"]


def test_nested_trains_and_resumes_past_a_diverging_candidate(cli):
    pairs()
    command = ["train", "--model", "gcn", "--dataset", "pairs", "--protocol", "nested", "--epochs", 2]
    command += ["--set", "model.width=4", "--grid", "optim.lr=0.01,1e30", "--json"]
    first = json.loads(cli(*command).stdout)
    assert (len(first["runs"]), first["failures"]) == (9, [])
    Path(first["runs"][4]["path"], "result.json").unlink()
    for run in find_runs([RUNS]):
        if run.info().spec.is_selection:  # of a candidate, only the score is needed
            run.checkpoint_file("last").unlink(missing_ok=True)
    repeated = cli(*command)
    assert repeated.exit_code == 0
    again = json.loads(repeated.stdout)["runs"]
    assert [run["skipped"] for run in again] == [number != 4 for number in range(9)]
    assert [run["weights_id"] for run in again] == [run["weights_id"] for run in first["runs"]]
    gate = cli("eval", RUNS, "--max", 100, "--json")
    assert (gate.exit_code, len(json.loads(gate.stdout)["results"])) == (0, 9)


def test_test_targets_change_no_weights_epoch_or_winner():
    def outcome(dataset):
        runs = gnnkit.train("gcn", dataset, protocol="nested", grid=RATES, epochs=3, settings=SMALL)
        return [(r.spec.settings, r.weights_id, r.best_epoch) for r in (run.result for run in runs)], runs

    same_test = [FOLDS[0], replace(FOLDS[0], train=FOLDS[0].val, val=FOLDS[0].train)]
    before, runs = outcome(pairs(folds=same_test))
    after, shifted_runs = outcome(pairs(FOLDS[0].test, "shifted", same_test))
    assert before == after
    assert runs[0].result.test != shifted_runs[0].result.test


def test_the_best_averaged_epoch_is_one_epoch_for_all_folds_of_a_seed():
    planned = plan_runs("gcn", pairs(), protocol="best-averaged-epoch", seeds=[1, 2])
    curves = [[90, 70, 10], [10, 60, 50], [10, 50, 80], [1, 2, 3], [4, 5, 6], [9, 8, 7]]
    for spec, curve in zip(planned, curves, strict=True):
        finish(spec, test=curve[-1] + 1, curve=curve)
    (best,), (last,) = groups(), groups("last")
    assert (best.scores, best.optimistic) == ([70, 60, 50, 3, 6, 7], True)
    assert (last.scores, last.optimistic) == ([10, 50, 80, 3, 6, 7], False)
    RunFolder.of(planned[0], RUNS).history_file.unlink()
    with pytest.raises(InputError, match=r"history\.json: it holds 0 epochs"):
        groups()


def test_gins_epoch_is_fifty_drawn_batches_from_all_but_the_held_out_fold():
    def members(source, epoch=0):
        return [batch.graph.node["x"][::2, 0].int().tolist() for batch in source.epoch(epoch)]

    dataset = pairs()
    spec = plan_runs("gcn", dataset, protocol="best-averaged-epoch", settings={"train.batch_size": 3})[1]
    parts = Parts(dataset, spec, torch.device("cpu"))
    train = parts.for_training()[0]
    drawn, held_out = members(train), set(FOLDS[1].test)
    assert (spec.settings.train.epochs, spec.settings.optim.milestones) == (350, (50,))
    assert [len(set(batch)) for batch in drawn] == [3] * 50
    assert set(np.ravel(drawn)) == set(range(12)) - held_out
    assert drawn == members(train) != members(train, 1)
    assert set(np.concatenate(members(parts.for_scoring("val")))) == held_out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "nestd"}, "Did you mean 'nested'"),
        ({"grid": RATES}, "a grid has no effect under k-fold"),
        ({"protocol": "nested", "settings": {"optim.lr": 0.1}}, "give --grid"),
        ({"protocol": "nested", "grid": RATES, "settings": {"OPTIM.LR": 0.1}}, "also set elsewhere"),
        ({"protocol": "nested", "grid": {"optim.lr": 0.1}}, "needs a list"),
        ({"protocol": "nested", "grid": {"optim.lr": [0.1, 0.1]}}, "same settings"),
        ({"protocol": "nested", "grid": {"optim.lrr": [0.1]}}, r"Did you mean 'optim\.lr'"),
        ({"protocol": "nested", "grid": {"train.metric": ["mae", "rmse"]}}, "different metrics"),
        ({"protocol": "nested", "grid": {"model.network": ["stack", "encode-process-decode"]}}, "of its own"),
        ({"epochs": 5, "settings": {"Train.Epochs": 9}}, "--epochs 5 contradicts"),
        ({"protocol": "best-averaged-epoch", "settings": {"train.select": "loss"}}, "needs a validation"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        plan_runs("gcn", pairs(), **options)


def test_the_flags_budget_overrides_the_config_files():
    Path("sized.toml").write_text('[model]\nPARAMS = "5k"\n')
    specs = [plan_runs("gcn", pairs(), config="sized.toml", params=each)[0] for each in (None, "2k")]
    assert [spec.settings.model.params for spec in specs] == [5000, 2000]


def test_a_grid_may_come_from_the_config_file_and_its_order_is_no_part_of_the_id():
    Path("grid.toml").write_text("[grid]\noptim.lr = [0.1, 0.01]\nmodel.layers = [1, 2]\n")
    dataset = pairs()
    from_file = plan_runs("gcn", dataset, protocol="nested", config="grid.toml")
    assert from_file == plan_runs("gcn", dataset, protocol="nested", grid={"model.layers": [1, 2], **RATES})
    assert len({spec.run_id for spec in from_file}) == 12
