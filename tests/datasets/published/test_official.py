"""The official archives are not at hand, so these are built in their layouts from generated graphs."""

import dataclasses
import io
import pickle
import sys

import numpy as np
import pytest
import torch

from gnnkit.core.errors import InputError
from gnnkit.data.records import PARTS
from gnnkit.datasets.generation.generate import generate
from gnnkit.datasets.images.image_graphs import superpixel_graph
from tests.data.builders import graphs_of, plain, write_zip


class DotDict(dict):
    __module__ = "__main__"

    def __init__(self, **items):
        self.update(items)
        self.__dict__ = self


def by_part(dataset):
    return {part: [dataset.graph(index) for index in dataset.split()[part]] for part in PARTS}


def pyg_archive(name, parts):
    buffer = io.BytesIO()
    torch.save(parts, buffer)
    return write_zip("pyg.zip", {f"{name}_v2.pt": buffer.getvalue()})


def edge_index(record):
    return torch.tensor(np.stack([record.src, record.dst])).long().flip(1)


def makers_block_graph(record):
    matrix = torch.zeros(record.num_nodes, record.num_nodes, dtype=torch.int8)
    matrix[tuple(edge_index(record))] = 1
    x, y = (torch.tensor(record.node[name], dtype=torch.int16) for name in "xy")
    return DotDict(nb_nodes=record.num_nodes, W=matrix, rand_idx=x, node_feat=x, node_label=y)


def pyg_block_graph(record, features):
    x, y = (torch.tensor(record.node[name]) for name in "xy")
    return {"x": torch.eye(features)[x], "edge_index": edge_index(record), "y": y}


@pytest.mark.parametrize(
    ("name", "stem", "features"), [("cluster", "CLUSTER", 7), ("pattern-v3", "PATTERN", 3)]
)
def test_block_models_come_back_from_either_layout(monkeypatch, name, stem, features):
    monkeypatch.setattr(sys.modules["__main__"], "DotDict", DotDict, raising=False)
    generated = generate(name, n=3)
    parts = by_part(generated)
    makers = {
        f"SBM_{stem}_{part}.pkl": pickle.dumps([*map(makers_block_graph, parts[part])], 3) for part in PARTS
    }
    pyg = [[pyg_block_graph(record, features) for record in parts[part]] for part in PARTS]
    for source in (write_zip("makers.zip", makers), pyg_archive(stem, pyg)):
        official = generate(f"{name}-official", source=source)
        assert official.content_id == generated.content_id and official.path.parent != generated.path.parent
        assert not official.standard and "not the published" in official.notes[0]
    assert len(generate(f"{name}-official", source="makers.zip", n=2)) == 4

    pyg[2][0]["x"] *= 0
    with pytest.raises(InputError, match=r"test graph 0 .*not one-hot"):
        generate(f"{name}-official", source=pyg_archive(stem, pyg))


@pytest.mark.parametrize(
    ("name", "stem", "channels", "side"),
    [("MNIST", "mnist_75sp", 1, 28), ("CIFAR10", "cifar10_150sp", 3, 32)],
)
def test_superpixels_come_back_from_either_layout(name, stem, channels, side):
    rng = np.random.default_rng(0)
    nodes = [
        (rng.random((12, channels), "f4"), side * rng.random((12, 2), "f4"), np.arange(12)) for _ in range(4)
    ]
    records = [superpixel_graph(each[0], each[1].astype(float) / side, y) for y, each in enumerate(nodes)]
    records = [dataclasses.replace(record, node={"x": record.node["x"].astype("f4")}) for record in records]
    pyg = [
        {
            "x": torch.tensor(record.node["x"][:, :channels]),
            "pos": torch.tensor(record.node["x"][:, channels:]),
            "edge_index": edge_index(record),
            "edge_attr": torch.tensor(record.edge["x"][:, 0]).flip(0),
            "y": torch.tensor([y]),
        }
        for y, record in enumerate(records)
    ]
    frozen = generate(f"{name}-official", source=pyg_archive(name, (pyg[1:3], pyg[:1], pyg[3:])))
    assert list(map(plain, graphs_of(frozen))) == [plain(records[index]) for index in (1, 2, 0, 3)]

    makers = {
        f"superpixels/{stem}_{part}.pkl": pickle.dumps((np.arange(4, dtype="i4")[rows], nodes[rows]), 2)
        for part, rows in {"train": slice(3), "test": slice(3, 4)}.items()
    }
    rebuilt = generate(f"{name}-official", source=write_zip("superpixels.zip", makers))
    assert rebuilt.content_id == frozen.content_id and "hold no edges" in rebuilt.notes[0]
