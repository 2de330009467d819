"""The models that fit something before the first epoch: DeepWalk, unsupervised GraphSAGE, the WL kernel."""

from collections import Counter

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit

from gnnkit.core.errors import InputError
from gnnkit.core.runs import RunFolder
from gnnkit.data.records import GraphRecord, Split
from gnnkit.data.schema import MISSING_CLASS, Field, Schema, numbered
from gnnkit.experiment.evaluate import evaluate
from gnnkit.experiment.train import train
from gnnkit.graph import Graph
from gnnkit.models.fitting.linear_svm import fit_machine
from gnnkit.models.fitting.random_walks import Walker
from gnnkit.models.fitting.skip_gram import train_on_walks
from gnnkit.models.fitting.subtree_counts import Coloured, colour_rounds
from gnnkit.models.networks.unsupervised_sage import walk_loss
from tests.data.builders import stored
from tests.models.classic_helpers import batch_of
from tests.models.toys import BONDS, NUMBERS, TYPES, built, toy


def test_walks_step_uniformly_and_wait_at_a_dead_end():
    g = Graph.from_edges([1, 2, 3, 0], [0, 0, 0, 1], 4)
    walks = Walker(g, np.random.default_rng(0)).walks(np.zeros(6000, int), 3)
    shares = {walk: count / 6000 for walk, count in Counter(map(tuple, walks.tolist())).items()}
    assert shares == pytest.approx(dict.fromkeys([(0, 1, 0), (0, 2, 2), (0, 3, 3)], 1 / 3), abs=0.02)


def test_negatives_follow_the_degree_to_three_quarters():
    drawn = Walker(batch_of([nx.star_graph(16), nx.path_graph(1)]), np.random.default_rng(0)).negatives(
        20_000
    )
    assert np.bincount(drawn, minlength=18) / 20_000 == pytest.approx([8 / 24, *[1 / 24] * 16, 0], abs=0.01)


def test_skip_gram_takes_plain_gradient_steps():
    rng = np.random.default_rng(0)
    vectors, outputs = rng.normal(size=(2, 30, 19)).astype(np.float32) / 3
    walks, reaches, rates = (
        rng.integers(0, 30, (3, 6)),
        rng.integers(1, 4, (3, 6)),
        np.array([0.2, 0.1, 0.05]),
    )
    negatives = rng.permuted(np.tile(np.arange(30, dtype=np.int32), (3, 6, 1)), axis=2)[:, :, :4].copy()
    v, o = vectors.astype(float), outputs.astype(float)
    for w, t, near in np.ndindex(3, 6, 6):
        if 0 < abs(near - t) <= reaches[w, t]:
            node, targets = walks[w, near], [walks[w, t], *(n for n in negatives[w, t] if n != walks[w, t])]
            pulls = rates[w] * (np.eye(len(targets))[0] - expit(o[targets] @ v[node]))
            v[node], o[targets] = v[node] + pulls @ o[targets], o[targets] + np.outer(pulls, v[node])
    train_on_walks(vectors, outputs, walks, reaches, negatives, rates)
    np.testing.assert_allclose([vectors, outputs], [v, o], atol=1e-5)


def test_the_walk_loss_is_hamiltons():
    z = torch.randn(5, 3, generator=torch.Generator().manual_seed(0))
    pairs, negatives = [(0, 1), (2, 4), (3, 3)], [4, 1, 1]
    each = [
        -(z[u] @ z[v]).sigmoid().log() - sum((-z[u] @ z[n]).sigmoid().log() for n in negatives)
        for u, v in pairs
    ]
    torch.testing.assert_close(walk_loss(z, *torch.tensor(pairs).T, torch.tensor(negatives)), sum(each) / 3)


@given(st.integers(0, 999), st.integers(0, 3))
def test_subtree_features_give_the_normalised_kernel(seed, rounds):
    graphs = [nx.gnp_random_graph(size, 0.35, seed=seed + k) for k, size in enumerate([5, 6, 1, 6, 5])]
    g = batch_of(graphs)
    g.node["x"] = torch.from_numpy(np.random.default_rng(seed).integers(0, 2, g.num_nodes))
    counts = []
    for graph, labels in zip(graphs, g.node["x"].split(g.node_counts.tolist()), strict=True):
        trees = list(map(str, labels.tolist()))
        counts.append(Counter(trees))
        for _ in range(rounds):
            trees = [f"({trees[v]}:{''.join(sorted(trees[u] for u in graph[v]))})" for v in graph]
            counts[-1].update(trees)
    kernel = np.array([[sum(a[tree] * b[tree] for tree in a) for b in counts] for a in counts])

    # The first two graphs alone give the known colours, as the training graphs would.
    coloured = Coloured(colour_rounds(g, [TYPES], 3), g.node_counts.numpy())
    features = coloured.features(rounds, np.unique(coloured.colours[: rounds + 1, :11])).toarray()
    lengths = np.sqrt(kernel.diagonal())
    np.testing.assert_allclose(features[:2] @ features.T, (kernel / np.outer(lengths, lengths))[:2])


def test_colours_are_those_that_stored_checkpoints_hold():
    g = batch_of([nx.path_graph(2)])
    g.node["x"], g.edge["x"] = torch.tensor([2, 5]), torch.tensor([1, 1])
    of_the_release = [2994413590362243579, -2675125410448285665, -8430463355129088960]
    assert colour_rounds(g, [TYPES, BONDS], 2)[:, 0].tolist() == of_the_release


def test_edge_types_change_colours_from_the_first_round():
    g = batch_of([nx.path_graph(2), nx.path_graph(2)])
    g.edge["x"] = torch.tensor([0, 0, 1, 1])
    assert [len(set(colours)) for colours in colour_rounds(g, [BONDS], 1)] == [1, 2]
    assert [len(set(colours)) for colours in colour_rounds(g, [], 1)] == [1, 1]


@pytest.mark.parametrize("labels", [[3, 1, 3, 1], [0, 2, 3, 0], [2, 2, 2, 2], [1, MISSING_CLASS, 3, 1]])
def test_a_machine_recalls_its_classes_whichever_are_absent(labels):
    labels, features = np.array(labels), sparse.csr_array(np.eye(4))
    guesses = fit_machine(features, labels, 4, 100).outputs(features).argmax(1)
    assert guesses[labels >= 0].tolist() == labels[labels >= 0].tolist()
    assert set(guesses) <= set(labels)


def record_of(graph, /, **fields):
    g = batch_of([graph])
    return GraphRecord(len(graph), g.src.numpy(), g.dst.numpy(), **fields)


def communities(test_shift):
    """Three dense groups, which are the classes. One node's inputs say little of its group."""
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(3), 30)
    x = (rng.normal(size=(90, 4)) + np.eye(4)[labels]).astype(np.float32)
    split = Split(*(np.sort(each) for each in rng.permutation(90).reshape(3, 30)), "node")
    labels[split.test] = (labels[split.test] + test_shift) % 3
    record = record_of(nx.planted_partition_graph(3, 30, 0.5, 0.01, seed=0), node={"x": x, "y": labels})
    target = Field("y", "node", "target", "int64", vocabulary=numbered(3))
    return stored([record], Schema((NUMBERS, target)), [split], name=f"groups{test_shift}")


def spiders(test_shift, numbers=False):
    """Trees with equal degrees, told apart only by whether their two forks are adjacent."""
    records = []
    for k in range(40):
        graph, apart = nx.path_graph(9 + k // 2 % 5), k % 2
        graph.add_edges_from([(3, len(graph)), (4 + apart, len(graph) + 1)])
        label = (apart + test_shift * (k >= 30)) % 2
        y = [500 + 100 * label, np.nan if k % 3 else -label] if numbers else label
        records.append(record_of(graph, graph={"y": np.array(y)}))
    shape = {"dtype": "float32", "shape": (2,)} if numbers else {"dtype": "int64", "vocabulary": numbered(2)}
    schema = Schema(
        (Field("y", "graph", "target", **shape),), target_scaling="standard" if numbers else "none"
    )
    split = Split(*np.split(np.arange(40), [20, 30]))
    return stored(records, schema, [split], name=f"spiders{test_shift}", shard_size=40)


@pytest.mark.parametrize(
    ("name", "make", "settings"),
    [
        ("wl-kernel", spiders, {}),
        ("deepwalk", communities, {"model.width": 16, "model.walks": 5, "train.epochs": 40}),
        ("spectral", communities, {"model.width": 16, "model.eigenvectors": 3, "train.epochs": 60}),
        (
            "graphsage-unsupervised",
            communities,
            {"model.width": 16, "model.pretrain_steps": 150, "train.epochs": 40},
        ),
    ],
)
def test_it_learns_reloads_resumes_and_never_sees_test_targets(name, make, settings):
    (run,), (blind,) = (train(name, make(shift), settings=settings, cpu=True) for shift in (0, 1))
    assert run.result.test >= 90
    assert blind.result.test <= 10
    assert blind.result.weights_id == run.result.weights_id
    assert evaluate(run.path, cpu=True)[0].value == run.result.test

    RunFolder(run.path).result_file.unlink()
    (resumed,) = train(name, make(0), settings=settings, cpu=True)
    assert not resumed.skipped
    assert (resumed.result.weights_id, resumed.result.test) == (run.result.weights_id, run.result.test)


def test_the_kernel_needs_rounds_to_see_structure():
    assert train("wl-kernel", spiders(0), settings={"model.rounds": "0,1"}, cpu=True)[0].result.test == 50


def test_the_kernel_predicts_scaled_numbers_with_some_missing():
    details = train("wl-kernel", spiders(0, numbers=True), cpu=True)[0].result.test_details
    assert details["graph.y[0]"] < 5  # the mean is 50 from every target
    assert details["graph.y[1]"] < 0.4  # and here 0.5


def test_the_kernel_says_which_inputs_it_leaves_out(caplog):
    train("wl-kernel", toy(NUMBERS), cpu=True)
    assert "only categories, so not the node input 'x'" in caplog.text


@pytest.mark.parametrize("setting", ["train.epochs", "optim.lr", "model.width", "model.layers"])
def test_the_kernel_refuses_the_settings_of_a_network(setting):
    with pytest.raises(InputError, match=f"{setting} has no effect on wl-kernel"):
        train("wl-kernel", toy(), settings={setting: 3}, cpu=True)


def test_sage_reuses_no_vectors_of_other_weights():
    few, many = (built("graphsage-unsupervised", toy(), {"model.pretrain_steps": steps}) for steps in (1, 5))
    g = next(few.train.epoch()).graph
    before, wanted = (each.network(g).levels["graph"] for each in (few, many))
    few.network.load_state_dict(many.network.state_dict())
    assert not torch.equal(before, wanted)
    assert torch.equal(few.network(g).levels["graph"], wanted)
