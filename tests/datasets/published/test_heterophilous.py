import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnkit.data.records import PARTS
from gnnkit.datasets.generation.generate import generate

PART = np.array([[0, 0, 1, 2, 2], [2, 1, 0, 0, -1]])
ARRAYS = {
    "node_features": np.arange(10, dtype=np.float32).reshape(5, 2),
    "node_labels": np.array([0, 1, 1, 0, 1]),
    "edges": np.array([[0, 1], [3, 1], [2, 2]]),
    **{f"{part}_masks": k == PART for k, part in enumerate(PARTS)},
}


def saved(name="questions.npz", **changes):
    np.savez(name, **{key: value for key, value in (ARRAYS | changes).items() if value is not None})
    return Path(name)


def edges_of(dataset):
    graph = dataset.graph(0)
    return list(zip(graph.src.tolist(), graph.dst.tolist(), strict=True))


def folds_of(dataset):
    return [[dataset.split(fold)[part].tolist() for part in PARTS] for fold in range(dataset.folds)]


def test_each_row_of_the_masks_is_a_fold(monkeypatch):
    monkeypatch.setenv("GNNKIT_MIRROR", str(saved().resolve().parent))
    dataset = generate("questions")
    assert folds_of(dataset) == [[[0, 1], [2], [3, 4]], [[2, 3], [1], [0]]]
    assert dataset.schema.metric == "roc-auc"
    assert not dataset.standard and "not the published questions" in dataset.notes[0]


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1), st.booleans())
def test_each_edge_is_stored_once_in_each_of_its_directions(edges, directed):
    dataset = generate("questions", source=saved(edges=np.array(edges)), settings={"directed": directed})
    assert sorted(edges_of(dataset)) == sorted({*edges, *(() if directed else ((b, a) for a, b in edges))})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"val_masks": None, "edges": None}, "it has no edges, val_masks; it holds node_features"),
        ({"test_masks": (PART == 2).T}, "test_masks has the shape [5, 2], not [2, 5]"),
        ({"train_masks": np.array(True)}, "train_masks has the shape []"),
        ({"node_features": np.ones((4, 2))}, "node_features has the shape [4, 2], not [5, any]"),
        ({"edges": np.array([[0, 5]])}, "node 5 is not one of 0 to 4"),
        ({"node_labels": np.array([0, 1, 0.5, 0, 1])}, "the label 0.5 is not"),
        ({"val_masks": PART >= 1}, "fold 0 names node 3 more than once"),
        ({"node_labels": np.array([{}] * 5)}, "Object arrays cannot be loaded"),
    ],
)
def test_a_wrong_file_is_refused(cli, changes, cause):
    result = cli("generate", "questions", "--from", saved(**changes))
    assert result.exit_code == 2 and cause in " ".join(result.stderr.split())


def test_a_damaged_file_and_another_sets_file_are_refused(cli):
    other = cli("generate", "tolokers", "--from", saved())
    assert other.exit_code == 2 and "it has no tolokers.npz; it holds questions.npz" in other.stderr
    saved().write_bytes(saved().read_bytes()[:900])
    cut = cli("generate", "questions", "--from", "questions.npz")
    assert cut.exit_code == 2 and "questions.npz: the archive is cut short" in cut.stderr


@pytest.mark.parametrize(
    ("name", "shape", "edges", "classes", "positives"),
    [
        ("minesweeper", (10000, 7), 39402, 2, 2000),
        ("tolokers", (11758, 10), 519000, 2, 2566),
        ("chameleon-filtered", (890, 2325), 8854, 5, None),
        ("squirrel-filtered", (2223, 2089), 46998, 5, None),
    ],
)
def test_real_graphs_are_as_published(real_data, cli, name, shape, edges, classes, positives):
    dataset = generate(name, source=real_data / "heterophilous")
    graph, file = dataset.graph(0), np.load(real_data / "heterophilous" / f"{name.replace('-', '_')}.npz")
    assert (graph.node["x"].shape, len(graph.src), graph.node["y"].max() + 1) == (shape, 2 * edges, classes)
    assert dataset.standard and dataset.schema.metric == ("roc-auc" if positives else "accuracy")
    assert positives in (None, graph.node["y"].sum())
    assert folds_of(dataset) == [
        [np.flatnonzero(file[f"{part}_masks"][fold]).tolist() for part in PARTS] for fold in range(10)
    ]
    if name == "minesweeper":
        assert "MIT" in json.loads(cli("info", name, "--json").stdout)["terms"]


def test_a_renamed_file_and_a_directed_one(real_data):
    folder = real_data / "heterophilous"
    shutil.copy(folder / "chameleon_filtered.npz", "chameleon_filtered (1).npz")
    assert generate("chameleon-filtered", source="chameleon_filtered (1).npz").standard
    directed = generate("chameleon-filtered", source=folder, settings={"directed": True})
    edges = edges_of(directed)
    assert (len(edges), sum(a == b for a, b in edges), directed.standard) == (13584, 50, False)


@pytest.mark.parametrize("library", ["pyg", "dgl"])
def test_a_users_own_masks_give_the_same_folds(real_data, library):
    file = np.load(real_data / "heterophilous" / "minesweeper.npz")
    x, y, edges = (torch.from_numpy(file[key]) for key in ("node_features", "node_labels", "edges"))
    masks = {f"{part}_mask": torch.from_numpy(file[f"{part}_masks"].T.copy()) for part in PARTS}
    if library == "pyg":
        data = pytest.importorskip("torch_geometric.data")
        torch.save(data.Data(x=x, y=y, edge_index=edges.T.contiguous(), **masks), "graph.pt")
    else:
        dgl = pytest.importorskip("dgl")
        graph = dgl.graph(tuple(edges.T), num_nodes=len(x))
        graph.ndata.update({"feat": x, "label": y, **masks})
        dgl.save_graphs("graph.bin", [graph])
    own = generate(library, source="graph.pt" if library == "pyg" else "graph.bin")
    assert folds_of(own) == folds_of(generate("minesweeper", source=real_data / "heterophilous"))
