"""A split's score is that of OGB's own evaluator, on scores with ties and labels with gaps."""

import functools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.batching.statistics import Scaling, Statistics
from gnnkit.core.spec import TrainSettings
from gnnkit.data.schema import Schema
from gnnkit.datasets.published.molecular.ogb_fields import target_field
from gnnkit.tasks.task import Task
from tests.ogb_package import from_ogb


@functools.cache
def evaluator(name):
    return from_ogb("graphproppred").Evaluator(name)


def our_score(metric, classes, outputs, targets):
    schema = Schema((target_field(targets.shape[1], classes, None),), metric)
    task = Task(schema, Statistics(targets={"graph": Scaling([0.0], [1.0], [0.0])}), TrainSettings())
    return task.score({"graph": torch.from_numpy(outputs)}, {"graph": torch.from_numpy(targets)}).value


def their_score(name, truth, scores):
    (value,) = evaluator(name).eval({"y_true": truth, "y_pred": scores}).values()
    return value


@pytest.mark.parametrize(
    ("name", "metric"),
    [("ogbg-molhiv", "roc-auc"), ("ogbg-moltox21", "roc-auc"), ("ogbg-molmuv", "average-precision")],
)
@pytest.mark.parametrize("seed", range(4))
def test_labels(name, metric, seed):
    rng, shape = np.random.default_rng(seed), (40, evaluator(name).num_tasks)
    scores = rng.integers(-3, 4, shape) * [0.5, 1.0, 15.0, 0.01][seed]
    truth = np.where(rng.random(shape) < 0.3, np.nan, rng.random(shape) < 0.3)
    truth[:, 1:4] = np.array([0, 1, np.nan])[: shape[1] - 1]  # tasks that have no score
    logits = np.stack([np.zeros(shape), scores], axis=2).reshape(len(scores), -1)
    ours = our_score(metric, 2, logits, np.nan_to_num(truth, nan=-1).astype(np.int64))
    assert ours == pytest.approx(their_score(name, truth, scores), abs=1e-12)


@given(st.integers(0, 1000))
def test_numbers_and_classes(seed):
    rng = np.random.default_rng(seed)
    truth, scores = rng.normal(size=(2, 30, 1)).round(1)
    truth[1:][rng.random(29) < 0.3] = np.nan
    assert our_score("rmse", None, scores, truth) == pytest.approx(their_score("ogbg-molesol", truth, scores))
    logits, classes = rng.integers(0, 3, (30, 4)).astype(float), rng.integers(0, 4, (30, 1))
    theirs = their_score("ogbg-ppa", classes, logits.argmax(1, keepdims=True))
    assert our_score("accuracy", 4, logits, classes) == pytest.approx(100 * theirs)
