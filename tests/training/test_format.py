"""The samples were written by format version 1. They must open for ever, so they are never regenerated."""

import shutil
from pathlib import Path

import pytest
import torch

import gnnkit
from gnnkit.core.runs import find_runs
from gnnkit.training.run import execute

SAMPLE = Path(__file__).parents[1] / "samples" / "run-v1"


@pytest.fixture
def result():
    shutil.copytree(SAMPLE, ".", dirs_exist_ok=True)
    return find_runs(["finished"])[0].result()


def test_a_finished_version_1_run_keeps_its_ids_and_scores(result):
    assert (result.spec.run_id, result.spec.config_id) == (result.run_id, result.config_id)
    assert gnnkit.evaluate("finished")[0].value == pytest.approx(result.test, rel=1e-4)
    at_last = gnnkit.evaluate("finished", checkpoint="last")[0].value
    assert at_last == pytest.approx(result.test_last_epoch, rel=1e-4)
    assert [(row.n, row.mean) for row in gnnkit.report("finished").rows] == [(1, result.test)]


def test_a_stopped_version_1_run_resumes(result):
    (folder,) = find_runs(["stopped"])
    first_epoch = folder.history()
    resumed = execute(folder.info().spec, folder, gnnkit.load_dataset("molecules"), torch.device("cpu"))
    assert folder.history()[:1] == first_epoch
    # Another machine rounds otherwise, and Adam magnifies that where a gradient is near 0.
    assert resumed.test_last_epoch == pytest.approx(result.test_last_epoch, rel=0.05)
