import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from gnnkit.batching.links import laid_out
from gnnkit.batching.statistics import Statistics
from gnnkit.core.errors import InputError
from gnnkit.core.spec import TrainSettings
from gnnkit.data.schema import Field, Schema, numbered
from gnnkit.tasks.task import Task
from tests.ogb_package import from_ogb


@pytest.fixture(scope="module")
def ogb():
    evaluator = from_ogb("linkproppred").Evaluator
    return {name: evaluator(f"ogbl-{name}") for name in ("collab", "citation2", "vessel")}


def scored(metric, links, negatives):
    """By way of the task, in the rows that a split's batches have."""
    rows, labels = laid_out(np.stack([links] * 2, -1), np.stack([negatives] * 2, -1))
    task = Task(Schema((), links=True), Statistics(), TrainSettings(metric=metric))
    return task.score({"link": torch.tensor(rows[:, :1])}, {"link": torch.tensor(labels[:, None])})


def with_ties(seed, scale, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.integers(-4, 5, shape).astype(np.float32) * scale for shape in shapes]


CASES = (st.integers(0, 999), st.sampled_from([1e-3, 1.0, 1e3]), st.integers(2, 30), st.integers(1, 30))


@given(*CASES, st.integers(1, 12))
def test_shared_negatives_score_as_in_ogb(ogb, seed, scale, count, others, k):
    links, negatives = with_ties(seed, scale, count, others)
    given = {"y_pred_pos": links, "y_pred_neg": negatives}
    ogb["collab"].K = k
    repeated = {"y_pred_pos": torch.tensor(links), "y_pred_neg": torch.tensor(negatives).repeat(count, 1)}
    expected = {
        f"hits@{k}": ogb["collab"].eval(given)[f"hits@{k}"],
        "roc-auc": ogb["vessel"].eval(given)["rocauc"],
        "mrr": float(ogb["citation2"].eval(repeated)["mrr_list"].mean()),
        "average-precision": average_precision_score(np.arange(count + others) < count, [*links, *negatives]),
    }
    assert {name: scored(name, links, negatives).value for name in expected} == pytest.approx(expected)


@given(*CASES)
def test_a_links_own_negatives_score_as_in_ogb(ogb, seed, scale, count, others):
    links, negatives = with_ties(seed, scale, count, (count, others))
    lists = ogb["citation2"].eval({"y_pred_pos": torch.tensor(links), "y_pred_neg": torch.tensor(negatives)})
    for name in ("mrr", "hits@1", "hits@3", "hits@10"):
        assert scored(name, links, negatives).value == pytest.approx(float(lists[f"{name}_list"].mean()))


def test_a_tie_counts_half_and_both_classes_weigh_alike_in_the_loss():
    score = scored("mrr", np.array([1.0, 3.0]), np.array([1.0, 1.0, 2.0, 0.0]))
    assert score.value == pytest.approx((1 / 3 + 1) / 2)
    assert score.loss == pytest.approx(
        (np.logaddexp(0, [-1, -3]).mean() + np.logaddexp(0, [1, 1, 2, 0]).mean()) / 2
    )


def test_ranking_metrics_need_links():
    schema = Schema((Field("y", "node", "target", "int64", vocabulary=numbered(2)),))
    with pytest.raises(InputError, match="'hits@5' does not suit classes"):
        Task(schema, Statistics(), TrainSettings(metric="hits@5"))
