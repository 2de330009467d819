import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from torch.nn import functional

import gnnkit
from gnnkit.batching.statistics import Scaling, Statistics
from gnnkit.batching.whole import Resident, WholeGraphs
from gnnkit.core.errors import InputError
from gnnkit.core.spec import TrainSettings
from gnnkit.data.columns import concatenate
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field, Schema, numbered
from gnnkit.data.splits import Counts
from gnnkit.models.network import Network, Output
from gnnkit.tasks.metrics import METRICS
from gnnkit.tasks.task import Task
from gnnkit.training.engines.eager import score
from tests.data.builders import stored

seeds = st.integers(0, 10_000)


def class_task(sizes, **settings):
    vocabulary = tuple(numbered(size)[0] for size in sizes)
    field = Field("y", "node", "target", "int64", (len(sizes),), vocabulary)
    return Task(Schema((field,)), Statistics(), TrainSettings(**settings))


def number_task(offset, scale, rule="standard", **settings):
    field = Field("y", "graph", "target", "float32", (len(scale),))
    statistics = Statistics(targets={"graph": Scaling(offset, scale, offset)})
    return Task(Schema((field,), target_scaling=rule), statistics, TrainSettings(**settings))


def class_score(task, logits, labels):
    return task.score({"node": torch.as_tensor(logits)}, {"node": torch.as_tensor(labels)})


def labelled(rng, sizes, rows=30):
    """Logits for each column, and labels in which every class occurs and some are missing."""
    labels = np.stack([np.r_[np.arange(size), rng.integers(-1, size, rows - size)] for size in sizes], 1)
    return [rng.normal(size=(rows, size)) for size in sizes], labels


def one_against_the_rest(y, p):
    return sk.roc_auc_score(y, p[:, 1]) if p.shape[1] == 2 else sk.roc_auc_score(y, p, multi_class="ovr")


CLASS_METRICS = {
    "accuracy": lambda y, p: 100 * sk.accuracy_score(y, p.argmax(1)),
    "balanced-accuracy": lambda y, p: 100 * sk.balanced_accuracy_score(y, p.argmax(1)),
    "f1": lambda y, p: sk.f1_score(y, p.argmax(1), average="binary" if p.shape[1] == 2 else "macro"),
    "macro-f1": lambda y, p: sk.f1_score(y, p.argmax(1), average="macro"),
    "roc-auc": one_against_the_rest,
    "average-precision": lambda y, p: sk.average_precision_score(y, p[:, 1] if p.shape[1] == 2 else p),
}


@pytest.mark.parametrize("metric", CLASS_METRICS)
@given(seeds, st.lists(st.integers(2, 4), min_size=1, max_size=2), st.booleans())
def test_class_metrics_are_scikit_learns_over_the_known_labels(metric, seed, sizes, with_ties):
    rng = np.random.default_rng(seed)
    logits, labels = labelled(rng, sizes)
    if with_ties:
        logits = [each[rng.integers(4, size=len(each))] for each in logits]
    expected = [
        CLASS_METRICS[metric](y[y >= 0], torch.tensor(z).softmax(1).numpy()[y >= 0])
        for z, y in zip(logits, labels.T, strict=True)
    ]
    scored = class_score(class_task(sizes, metric=metric), np.hstack(logits), labels)
    assert scored.value == pytest.approx(np.mean(expected))
    assert list(scored.details.values()) == pytest.approx(expected if len(sizes) > 1 else [])


@pytest.mark.parametrize("loss", ["cross-entropy", "weighted-cross-entropy"])
@given(seeds, st.integers(2, 5))
def test_cross_entropy_is_torchs_in_value_and_gradient(loss, seed, classes):
    (logits,), labels = labelled(np.random.default_rng(seed), [classes])
    logits, labels = torch.tensor(logits, requires_grad=True), torch.tensor(labels)
    known = labels[labels >= 0]
    weight = (1 - known.bincount() / len(known)).double() if loss.startswith("weighted") else None
    expected = functional.cross_entropy(logits, labels[:, 0], weight, ignore_index=-1)
    found = class_task([classes], loss=loss).loss({"node": logits}, {"node": labels})
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, logits) for each in (found, expected)))


@pytest.mark.parametrize("rule", ["standard", "max"])
@given(seeds)
def test_number_metrics_and_losses_leave_out_missing_targets(rule, seed):
    rng, scale = np.random.default_rng(seed), np.array([2.0, 0.25])
    offset = np.array([1.0, -3.0]) * (rule == "standard")
    outputs, truth = rng.normal(size=(2, 20, 2))
    truth[1:][rng.random((19, 2)) < 0.3] = np.nan
    known, scaled = ~np.isnan(truth), (truth - offset) / scale
    scored = (scaled, outputs) if rule == "max" else (truth, outputs * scale + offset)

    def mean_of(error, y, z):
        return np.mean([error(y[known[:, k], k], z[known[:, k], k]) for k in range(2)])

    for metric, expected, loss in [
        ("mae", mean_of(sk.mean_absolute_error, *scored), sk.mean_absolute_error),
        ("rmse", mean_of(sk.root_mean_squared_error, *scored), sk.mean_squared_error),
        ("r2", mean_of(sk.r2_score, *scored), sk.mean_squared_error),
        ("log10-mse", np.log10(mean_of(sk.mean_squared_error, *scored)), sk.mean_squared_error),
    ]:
        task = number_task(offset.tolist(), scale.tolist(), rule, metric=metric)
        leaf, targets = torch.tensor(outputs, requires_grad=True), {"graph": torch.tensor(truth)}
        found = task.score({"graph": leaf.detach()}, targets)
        assert (found.value, found.loss) == pytest.approx((expected, mean_of(loss, scaled, outputs)))
        task.loss({"graph": leaf}, targets).backward()
        assert np.array_equal(leaf.grad != 0, known) and leaf.grad.isfinite().all()


@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_a_metric_is_not_a_mean_of_batch_means(batch_size):
    class Zero(Network):
        def forward(self, g):
            return Output({"graph": torch.zeros(g.num_graphs, 1)})

    schema, none = Schema((Field("y", "graph", "target", "float32"),)), np.empty(0, int)
    graphs = concatenate([GraphRecord(1, none, none, graph={"y": np.array(y)}) for y in (0, 0, 3)], schema)
    batches = WholeGraphs(Resident(graphs, schema, torch.device("cpu"), "torch"), batch_size)
    scored = score(Zero(), number_task([0.0], [1.0]), batches)
    assert (scored.value, scored.loss) == (1.0, 1.0)


def test_plain_accuracy_does_not_stand_in_for_the_balanced_one():
    logits, labels = [[1.0, 0.0]] * 10, [[0]] * 9 + [[1]]
    assert class_score(class_task([2], metric="balanced-accuracy"), logits, labels).value == 50
    assert class_score(class_task([2], metric="accuracy"), logits, labels).value == 90


def test_r2_leaves_out_a_constant_column():
    task, outputs = number_task([0.0, 0.0], [1.0, 1.0], metric="r2"), torch.tensor([[1.0, 0], [2, 0], [2, 1]])
    targets = torch.tensor([[1.0, 0.1], [2, 0.1], [3, 0.1]])
    assert task.score({"graph": outputs}, {"graph": targets}).details == {"graph.y[0]": pytest.approx(0.5)}
    with pytest.raises(InputError, match=r"r2 is undefined: .* only one value"):
        task.score({"graph": outputs[:1]}, {"graph": targets[:1]})


def test_roc_auc_still_ranks_confident_predictions():
    logits = [[0.0, margin] for margin in (-60, -50, 50, 60)]
    assert class_score(class_task([2], metric="roc-auc"), logits, [[0], [1], [0], [1]]).value == 0.75
    assert class_score(class_task([2], metric="roc-auc"), logits[2:], [[0], [1]]).value == 1


@pytest.mark.parametrize("labels", [[-1, -1], [1, 1]])
def test_a_batch_with_no_labels_or_one_class_has_a_finite_loss(labels):
    logits = torch.zeros(2, 2, requires_grad=True)
    task = class_task([2], loss="weighted-cross-entropy")
    loss = task.loss({"node": logits}, {"node": torch.tensor(labels)[:, None]})
    assert loss.item() == pytest.approx(np.log(2) if labels[0] == 1 else 0)
    assert torch.autograd.grad(loss, logits)[0].isfinite().all()


def test_an_undefined_column_is_left_out_and_an_undefined_split_is_refused():
    task, logits = class_task([2, 2], metric="roc-auc"), [[1.0, 0, 0, 0], [0, 1, 0, 0]]
    assert class_score(task, logits, [[0, 1], [1, 1]]).details == {"node.y[0]": 1.0}
    with pytest.raises(InputError, match="roc-auc is undefined"):
        class_score(task, logits, [[-1, 1], [-1, 1]])


def test_a_metric_or_loss_of_the_other_kind_is_refused():
    with pytest.raises(InputError, match="'mae' does not suit classes"):
        class_task([2], metric="mae")
    with pytest.raises(InputError, match="'cross-entropy' does not suit numbers"):
        number_task([0.0], [1.0], loss="cross-entropy")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"metric": "MAE"}, "unknown metric 'MAE'. Did you mean 'mae'"),
        ({"loss": "hinge"}, "unknown loss.*l1, mse"),
    ],
)
def test_an_unknown_name_gets_a_suggestion(settings, said):
    with pytest.raises(InputError, match=said):
        number_task([0.0], [1.0], **settings)


@pytest.mark.parametrize("metric", [m for m in METRICS if not m.for_links], ids=lambda metric: metric.name)
@given(seeds)
def test_every_metric_prefers_the_truth_and_so_does_its_loss(metric, seed):
    labels = torch.as_tensor(np.random.default_rng(seed).permutation(6) % 2)[:, None]
    if metric.for_classes:
        task, level, truth = class_task([2], metric=metric.name), "node", torch.eye(2)[labels[:, 0]]
    else:
        task, level, truth = number_task([0.0], [1.0], metric=metric.name), "graph", labels.float()
    targets = {level: labels if metric.for_classes else truth}
    right, wrong = (task.score({level: outputs}, targets) for outputs in (truth, 1 - truth))
    assert metric.badness(right.value) < metric.badness(wrong.value)
    assert right.loss < wrong.loss
    assert metric.in_percent == (right.value == 100)
    assert metric.has_diverged(right.value, wrong.value) and not metric.has_diverged(wrong.value, right.value)


def test_a_second_target_field_at_one_level_is_refused_before_training():
    schema = Schema(tuple(Field(name, "graph", "target", "float32") for name in ("y", "mass")))
    no_edges, targets = np.zeros(0, int), {"y": np.float32(1), "mass": np.float32(2)}
    dataset = stored(
        [GraphRecord(1, no_edges, no_edges, graph=targets)] * 3, schema, [Counts(1, 1, 1).split()]
    )
    with pytest.raises(InputError, match="one target field, so make 'y' and 'mass' columns of one"):
        gnnkit.train("gcn", dataset, epochs=1)
