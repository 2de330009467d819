"""The ways in which people hold labels and splits in PyG and DGL objects."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data, InMemoryDataset

from gnnkit.core.dgl import import_dgl
from gnnkit.core.errors import InputError
from gnnkit.data.records import PARTS
from gnnkit.datasets.generation.generate import generate
from tests.datasets.user.test_saved_graphs import needs_dgl

Y = torch.tensor([0, 1, 1, 0, 1, 0])
PART = torch.tensor([0, 0, 0, 1, 2, 2])
MASKS = {part: number == PART for number, part in enumerate(PARTS)}
INDICES = {part: mask.nonzero().ravel() for part, mask in MASKS.items()}
EDGES = torch.tensor([[0, 1], [1, 0]])


def imported(saved, **options):
    torch.save(saved, "graphs.pt")
    return generate("pyg", source="graphs.pt", **options)


def parts_in(dataset, fold=0):
    return [dataset.split(fold)[part].tolist() for part in PARTS]


def assert_is_the_example(dataset, level):
    assert (dataset.split().level, parts_in(dataset)) == (level, [[0, 1, 2], [3], [4, 5]])
    assert dataset.read().fields(level)["y"].tolist() == Y.tolist()


def large(**fields):
    return Data(x=torch.arange(6.0)[:, None], edge_index=EDGES, **fields)


def small(**fields):
    """Six graphs, each with its row of every field."""
    rows = [{key: values[k] for key, values in fields.items()} for k in range(6)]
    return [Data(x=torch.ones(k + 2, 1), edge_index=EDGES, **row) for k, row in enumerate(rows)]


def named(pattern, values):
    return {pattern.format(part.replace("val", "valid")): each for part, each in values.items()}


def by_part(graphs):
    return {part: [graphs[k] for k in indices] for part, indices in INDICES.items()}


OF_NODES = {
    "valid_mask": large(y=Y, **named("{}_mask", MASKS)),
    "masks of numbers": large(label=Y, **named("mask_{}", {k: v.float() for k, v in MASKS.items()})),
    "train_idx": large(target=Y[:, None], **named("{}_idx", INDICES)),
    "lists": large(y=Y.tolist(), **named("idx_{}", {k: v.tolist() for k, v in INDICES.items()})),
    "numpy": large(y=Y.numpy(), **named("{}_index", {k: v.numpy() for k, v in INDICES.items()})),
    "indices called masks": large(y=Y, **named("{}_mask", INDICES)),
    "numbers": large(y=Y, split=PART),
    "names": large(y=Y, split=[PARTS[k] for k in PART]),
    "split_idx inside": large(y=Y, split_idx=named("{}", INDICES)),
    "split_idx beside": (large(y=Y), named("{}", INDICES)),
    "a dictionary": {"data": large(), "labels": Y, **named("{}_idx", INDICES)},
    "classes from 1": large(node_label=Y + 1, split=PART),
}
OF_GRAPHS = {
    "a flag each": small(y=Y.tolist(), **named("is_{}", {k: v.tolist() for k, v in MASKS.items()})),
    "numpy scalars": small(y=Y.numpy(), split=PART.numpy()),
    "text": small(label=["ab"[k] for k in Y], split=PART),
    "pairs": list(zip(small(split=PART), Y, strict=True)),
    "labels beside": (small(split=PART), Y.tolist()),
    "lists by name": named("{}", by_part(small(y=Y))),
    "three lists": tuple(by_part(small(y=Y)).values()),
    "indices beside": {"graphs": small(y=Y), "split_idx": INDICES},
}


@pytest.mark.parametrize("way", OF_NODES)
def test_nodes(way):
    assert_is_the_example(imported(OF_NODES[way]), "node")


@pytest.mark.parametrize("way", OF_GRAPHS)
def test_graphs(way):
    assert_is_the_example(imported(OF_GRAPHS[way]), "graph")


def test_parts_in_memory():
    batches = {part: Batch.from_data_list(graphs) for part, graphs in by_part(small(y=Y[:, None])).items()}
    assert_is_the_example(generate("pyg", source=batches), "graph")


def test_a_file_for_each_part():
    Path("processed").mkdir()
    for part, graphs in by_part(small(y=Y[:, None])).items():
        InMemoryDataset.save(graphs, f"processed/{part}.pt")
    assert_is_the_example(generate("pyg", source="processed"), "graph")


@needs_dgl
def test_dgl():
    dgl = import_dgl()
    graphs = [dgl.graph(([0], [1]), num_nodes=size) for size in range(2, 8)]
    for split in (named("{}_mask", {k: v.byte() for k, v in MASKS.items()}), named("{}_idx", INDICES)):
        for level, saved in (("graph", graphs), ("node", graphs[4:5])):
            dgl.save_graphs("graphs.bin", saved, {"labels": Y, **split})
            assert_is_the_example(generate("dgl", source="graphs.bin"), level)


@settings(max_examples=8)
@given(st.lists(st.permutations(range(4)), min_size=3, max_size=4), st.booleans())
def test_the_columns_of_masks_are_folds(orders, transposed):
    part = PART[torch.tensor(orders)].T
    train, val = (torch.cat([part == k, torch.zeros(2, len(orders), dtype=torch.bool)]) for k in (0, 1))
    train, val = (train.T, val.T) if transposed else (train, val)
    dataset = imported(large(y=Y, train_mask=train, val_mask=val, test_mask=MASKS["test"]))
    expected = [[sorted({0, 1, 2, 3} - {each.index(3)}), [each.index(3)], [4, 5]] for each in orders]
    assert [parts_in(dataset, fold) for fold in range(dataset.folds)] == expected


def test_a_missing_validation_part_comes_from_training_alone():
    dataset = imported(large(y=Y, train_mask=PART < 2, test_mask=PART == 2))
    train, val, test = parts_in(dataset)
    assert (sorted(train + val), len(val), test) == ([0, 1, 2, 3], 1, [4, 5])
    assert "a ninth of its training part" in " ".join(dataset.manifest.changes)


def test_labels_that_are_left_off_or_ignored_are_gaps():
    graphs = small(y=[0, 1, -100, 2, 1, 0])
    del graphs[4].y
    assert imported(graphs).read().graph["y"].tolist() == [0, 1, -1, 2, -1, 0]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (
            large(y=Y, train_idx=torch.tensor([0, 6])),
            "'train_idx' names node 6, but the nodes run from 0 to 5",
        ),
        (large(y=Y, train_mask=MASKS["train"][:5]), "'train_mask' has 5 rows, but there are 6 nodes"),
        (large(y=Y, train_idx=[0, 1], test_idx=[1, 2]), "test_mask shares nodes with another mask"),
        (large(y=Y, split=PART, train_mask=MASKS["test"]), "its split and its masks differ"),
        ((small(), Y[:5]), r"the labels 'y' have shape \(5,\), but there are 6 graphs"),
        (Batch.from_data_list(small(y=Y)).to_dict(), "a batch of graphs; save its to_data_list"),
        (large(y=np.array([{}] * 6)), "damaged, or not torch's"),
    ],
)
def test_what_cannot_be_read_is_named(saved, message):
    with pytest.raises(InputError, match=f"graphs.pt: .*{message}"):
        imported(saved)
