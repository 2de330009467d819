import pickle
import zipfile

import numpy as np
import pytest
import scipy.sparse

from gnnkit.core.errors import InputError
from gnnkit.datasets.generation.generate import generate
from tests.data.builders import write_folder

PARTS = {
    "allx": scipy.sparse.csr_matrix([[1.0, 0], [0, 2], [3, 0]]),
    "tx": scipy.sparse.csr_matrix([[0, 0.5], [0.25, 0]]),
    "y": np.eye(2, dtype=int),
    "ally": np.eye(2, dtype=int)[[0, 1, 1]],
    "ty": np.eye(2, dtype=int)[[0, 1]],
    "graph": {0: [1, 1, 0], 1: [0], 4: [5]},
}


def pubmed_files(index="5\n3\n", **changes):
    files = {f"ind.pubmed.{part}": pickle.dumps(value, 2) for part, value in {**PARTS, **changes}.items()}
    return write_folder("files", {**files, "ind.pubmed.test.index": index})


def test_test_rows_go_to_the_nodes_that_the_index_names(monkeypatch):
    monkeypatch.setenv("GNNKIT_MIRROR", str(pubmed_files()))
    dataset = generate("pubmed")
    graph, split = dataset.graph(0), dataset.split()
    assert graph.node["x"][3:].tolist() == [[0.25, 0], [0, 0], [0, 0.5]]
    assert graph.node["y"].tolist() == [0, 1, 1, 1, -1, 0]
    assert (graph.src.tolist(), graph.dst.tolist()) == ([1, 0, 5, 4], [0, 1, 4, 5])
    assert [split.train.tolist(), split.val.tolist(), split.test.tolist()] == [[0, 1], [2], [3, 5]]
    assert len(dataset.manifest.changes) == 4 and not dataset.standard


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"index": "5\n1\n"}, "index, line 2: node 1 is no test node"),
        ({"index": "5\n"}, "1 lines for 2 test nodes"),
        ({"index": "5\n99999999999\n"}, "over the limit"),
        ({"graph": {0: [6]}}, "graph: .*node 6 is not one of 0 to 5"),
        ({"allx": [1]}, "allx: .*not in the official layout"),
    ],
)
def test_files_that_do_not_fit_together_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        generate("pubmed", source=pubmed_files(**changes))


@pytest.mark.parametrize(
    ("name", "shape", "edges", "train", "unlabelled"),
    [
        ("cora", (2708, 1433), 10556, 140, 0),
        ("citeseer", (3327, 3703), 9104, 120, 15),
        ("pubmed", (19717, 500), 88648, 60, 0),
    ],
)
def test_real_graphs_are_as_published_and_as_pyg_reads_them(real_data, name, shape, edges, train, unlabelled):
    dataset = generate(name, source=real_data / "planetoid" / f"{name}.zip")
    graph, split = dataset.graph(0), dataset.split()
    assert (graph.node["x"].shape, len(graph.src), dataset.standard) == (shape, edges, True)
    assert (split.level, len(split.train), len(split.val), len(split.test)) == ("node", train, 500, 1000)
    missing = graph.node["y"] < 0
    assert missing.sum() == unlabelled and not missing[np.r_[split.train, split.val, split.test]].any()

    reader = pytest.importorskip("torch_geometric.io").read_planetoid_data
    zipfile.ZipFile(real_data / "planetoid" / f"{name}.zip").extractall("raw")
    theirs = reader("raw", name)
    assert (graph.node["x"] == theirs.x.numpy()).all() and (graph.node["y"] == theirs.y.numpy())[
        ~missing
    ].all()
    assert set(zip(graph.src, graph.dst, strict=True)) == set(zip(*theirs.edge_index.numpy(), strict=True))
    assert split.test.tolist() == np.flatnonzero(theirs.test_mask.numpy()).tolist()
