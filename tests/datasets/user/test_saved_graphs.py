import importlib.util
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.data.storage import AttrType
from torch_geometric.io import read_tu_data
from torch_geometric.transforms import RandomLinkSplit, ToUndirected

from gnnkit.adapters import dgl_graphs
from gnnkit.core.dgl import import_dgl
from gnnkit.core.errors import InputError
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field, Schema
from gnnkit.data.splits import Counts
from gnnkit.datasets.export.export import export
from gnnkit.datasets.generation.generate import generate
from gnnkit.files.archives import Limits
from tests.data.builders import stored
from tests.datasets.user.samples import random_tables, small_molecules, write_tables

needs_dgl = pytest.mark.skipif(not importlib.util.find_spec("dgl"), reason="DGL has no wheel here")
LIBRARIES = [pytest.param("dgl", marks=needs_dgl), "pyg"]


def one_large_graph():
    nodes = "node_id,mass,y\n" + "".join(f"n{k},{k}.5,{k % 3}\n" for k in range(20))
    folder = write_tables(nodes=nodes, edges="src_id,dst_id\nn3,n1\nn1,n1\nn3,n1\n", graphs=None)
    return generate("tables", source=folder, target="y")


DATASETS = {
    "gaps and lone nodes": lambda: generate("tables", source=write_tables(), target="energy"),
    "edge targets": lambda: generate(
        "tables", source=random_tables("t", 1), target="of_edge", settings={"directed": False}
    ),
    "one large graph": one_large_graph,
    "folds": lambda: generate("csl", workers=1),
    "two levels of targets": lambda: generate("multitask", n=4, workers=1),
}


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("kind", DATASETS)
def test_an_export_imports_to_the_same_content(library, kind):
    dataset = DATASETS[kind]()
    export(dataset, library, "out/graphs")
    assert generate(library, source="out/graphs").content_id == dataset.content_id


def assert_same_graphs(ours, theirs, *fields):
    ours, theirs = ours.read(), theirs.read()
    for name in ("node_offsets", "edge_offsets", "src", "dst"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for level, name in fields:
        np.testing.assert_array_equal(ours.fields(level)[name], theirs.fields(level)[name])


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_file_alone_keeps_graphs_targets_and_split(cli, from_smiles, library):
    for dataset, fields in (
        (from_smiles(small_molecules()), [("node", "x"), ("edge", "x"), ("graph", "y")]),
        (one_large_graph(), [("node", "x"), ("node", "y")]),
    ):
        assert cli("export", dataset.label, "--format", library, "--out", "graphs.pt").exit_code == 0
        Path("graphs.pt.gnnkit.json").unlink()
        again = generate(library, source="graphs.pt")
        assert_same_graphs(dataset, again, *fields)
        assert again.split().test.tolist() == dataset.split().test.tolist()


def test_a_tu_export_is_read_by_pyg_and_by_gnnkit():
    dataset = generate("tables", source=random_tables("t", 2), target="of_graph", settings={"shard_size": 5})
    export(dataset, "tu", "out")
    data, slices, _ = read_tu_data("out", "tables")
    graphs = dataset.read()
    np.testing.assert_array_equal(slices["x"], graphs.node_offsets)
    np.testing.assert_array_equal(data.x[:, :2], graphs.node["x"])
    np.testing.assert_array_equal(data.x[:, 2:].argmax(1), graphs.node["categories"])
    np.testing.assert_array_equal(data.y, graphs.graph["y"])

    again = generate("tu", source="out", settings={"folds_file": "out"})
    assert_same_graphs(dataset, again, ("graph", "y"))
    np.testing.assert_array_equal(again.read().edge["attributes"], graphs.edge["x"])
    assert again.split().val.tolist() == dataset.split().val.tolist()


def test_a_tu_export_writes_a_class_alike_in_shards_with_and_without_gaps():
    nodes = "graph_id,node_id,y\na,p,-1\na,q,1\nb,p,-1\nb,q,\nc,p,1\n"
    folder = write_tables(nodes=nodes, edges="graph_id,src_id,dst_id\n", graphs=None)
    export(generate("tables", source=folder, target="y", settings={"shard_size": 1}), "tu", "out")
    np.testing.assert_array_equal(np.loadtxt("out/tables_node_targets.txt"), [-1, 1, -1, np.nan, 1])


def test_a_refused_tu_export_leaves_no_files():
    with pytest.raises(InputError, match="missing targets"):
        export(generate("tables", source=write_tables(), target="energy"), "tu", "out")
    assert not list(Path("out").iterdir())


def pyg_graphs():
    return [
        Data(
            x=torch.arange(size).reshape(-1, 1),
            pos=torch.full((size, 2), 0.5),
            edge_index=torch.tensor([[1, 0], [0, 1]] if size > 1 else [[], []]).long(),
            edge_attr=torch.tensor([1.5, 2.5] if size > 1 else []),
            y=torch.tensor([size % 2]),
            name=f"g{size}",
        )
        for size in (3, 1, 2, 4)
    ]


@pytest.mark.parametrize("way", ["list", "collated", "in a zip"])
def test_pyg_graphs_as_their_users_save_them(way):
    Path("processed").mkdir()
    (torch.save if way == "list" else InMemoryDataset.save)(pyg_graphs(), "processed/data.pt")
    torch.save("None", "processed/pre_filter.pt")
    dataset = generate(
        "pyg", source=shutil.make_archive("a", "zip", "processed") if way == "in a zip" else "processed"
    )
    graphs = dataset.read()
    assert (dataset.node_counts.tolist(), graphs.graph["y"].tolist()) == ([3, 1, 2, 4], [1, 1, 0, 0])
    assert (graphs.src.tolist(), graphs.edge["x"].ravel().tolist()) == ([1, 0] * 3, [1.5, 2.5] * 3)
    roles = {(field.level, field.name): field.role for field in dataset.schema.fields}
    assert (roles["node", "x"], roles["node", "pos"], roles["graph", "name"]) == ("input", "extra", "extra")


@needs_dgl
def test_dgl_graphs_as_their_users_save_them():
    dgl = import_dgl()
    graphs = [dgl.graph(([0], [1]), num_nodes=size) for size in (2, 5, 3)]
    for graph in graphs:
        graph.ndata["feat"] = torch.full((graph.num_nodes(), 2), 0.25)
        graph.ndata["label"] = torch.zeros(graph.num_nodes()).long()
    dgl.save_graphs("graphs.bin", graphs, {"glabel": torch.tensor([0.5, 1.5, 2.5])})
    dataset = generate("dgl", source="graphs.bin")
    assert (dataset.node_counts.tolist(), dataset.read().graph["y"].tolist()) == ([2, 5, 3], [0.5, 1.5, 2.5])
    assert [field.name for field in dataset.schema.at("node", "input")] == ["x"]
    assert generate("dgl", source="graphs.bin", target="label").schema.targets[0].level == "node"

    whole = Path("graphs.bin").read_bytes()
    for size in [9, *range(4090, len(whole))]:
        Path("cut.bin").write_bytes(whole[:size])
        with pytest.raises(InputError, match="cut short or damaged"):
            dgl_graphs.read(Path("cut.bin"), Limits())


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_pickle_cannot_run_code(library):
    torch.save([MakesAFolder()], "graphs.pt")
    with pytest.raises(InputError, match=r"will not run|a pickled DGL graph is not read"):
        generate(library, source="graphs.pt")
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edge_index": torch.tensor([[0, 1], [1, 9]])}, "graph 2: an edge names node 9"),
        ({"edge_attr": torch.tensor([1.0, torch.inf])}, "graph 2: edge field 'x' holds inf"),
    ],
)
def test_a_bad_graph_is_an_error_or_is_skipped(change, message):
    graphs = pyg_graphs()
    graphs[2].update(change)
    torch.save(graphs, "graphs.pt")
    with pytest.raises(InputError, match=f"graphs.pt: {message}"):
        generate("pyg", source="graphs.pt")
    assert generate("pyg", source="graphs.pt", skip_invalid=True).node_counts.tolist() == [3, 1, 4]


class ReadsAnAttribute:
    def __reduce__(self):
        return getattr, (Data, "__init__")


def test_a_pickle_cannot_read_attributes():
    torch.save([ReadsAnAttribute()], "graphs.pt")
    with pytest.raises(InputError, match="it names getattr, which gnnkit will not run"):
        generate("pyg", source="graphs.pt")


@pytest.mark.parametrize(
    "saved_as",
    [lambda member, _: (AttrType, (member.value,)), lambda member, _: (getattr, (AttrType, member.name))],
    ids=["by value", "by name, as in Python 3.11.2"],
)
def test_a_graph_that_went_through_a_transform(monkeypatch, saved_as):
    monkeypatch.setattr(AttrType, "__reduce_ex__", saved_as)
    graph = Data(x=torch.ones(3, 1), edge_index=torch.tensor([[0], [1]]), edge_attr=torch.tensor([2.5]))
    torch.save(ToUndirected()(graph), "graph.pt")
    assert generate("pyg", source="graph.pt").graph(0).edge["x"].tolist() == [[2.5], [2.5]]


def test_labels_of_other_pairs_are_not_given_to_the_edges(caplog):
    ring = torch.stack([torch.arange(30), torch.arange(30).roll(1)])
    whole = Data(x=torch.ones(30, 1), edge_index=torch.cat([ring, ring.flip(0)], dim=1))
    torch.manual_seed(0)
    graph = RandomLinkSplit(is_undirected=True)(whole)[0]
    assert len(graph.edge_label) == graph.num_edges
    torch.save(graph, "links.pt")
    assert not generate("pyg", source="links.pt").schema.targets
    assert "'edge_label' is left out" in caplog.text

    graph.edge_label_index = graph.edge_index
    torch.save(graph, "edges.pt")
    assert generate("pyg", source="edges.pt").schema.targets[0].level == "edge"


def test_a_size_is_never_guessed_from_the_edges():
    torch.save(Data(edge_index=torch.tensor([[0], [1]])), "graph.pt")
    with pytest.raises(InputError, match="its size is unknown"):
        generate("pyg", source="graph.pt")


def test_a_description_of_other_graphs_is_not_used(caplog):
    export(one_large_graph(), "pyg", "graphs.pt")
    torch.save(pyg_graphs(), "graphs.pt")
    assert len(generate("pyg", source="graphs.pt")) == 4
    assert "changed after their export" in caplog.text


def ring(**fields):
    return Data(x=torch.ones(3, 1), edge_index=torch.tensor([[2, 0, 1], [0, 1, 2]]), **fields)


def test_a_field_that_fits_nodes_and_edges_alike_is_warned_of(caplog):
    values = torch.tensor([0.5, 1.5, 2.5])
    torch.save([ring(weight=values, pos=values)] * 3, "rings.pt")
    assert "weight" in generate("pyg", source="rings.pt").graph(0).node
    assert "name it 'edge_weight'" in caplog.text and "'pos'" not in caplog.text

    caplog.clear()
    masks = {f"edge_{part}_mask": torch.arange(3) == at for at, part in enumerate(("train", "val", "test"))}
    torch.save(ring(edge_weight=values, edge_y=values, **masks), "ring.pt")
    dataset = generate("pyg", source="ring.pt")
    assert (
        dataset.graph(0).edge["x"].ravel().tolist() == dataset.graph(0).edge["y"].tolist() == values.tolist()
    )
    assert (dataset.split().level, dataset.split().test.tolist(), caplog.text) == ("edge", [2], "")


@pytest.mark.parametrize("parts", [("train", "val", "test"), ("val", "test")])
def test_edge_masks_are_found_after_a_graph_without_edges(parts):
    masks = {f"{part}_mask": torch.arange(3) == at for at, part in enumerate(reversed(parts))}
    masked = ring(edge_y=torch.tensor([0, 1, 0]), **masks).update({"x": torch.ones(4, 1)})
    torch.save([Data(x=torch.ones(2, 1)), masked, masked], "graphs.pt")
    split = generate("pyg", source="graphs.pt").split()
    assert (split.level, split.val.tolist(), split.test.tolist()) == ("edge", [1, 4], [0, 3])


def test_two_masks_for_one_part_are_refused_where_they_differ():
    first, second = torch.eye(3, dtype=torch.bool)[:2]
    graph = ring(edge_y=torch.tensor([0, 1, 0]), train_mask=first, edge_train_mask=second)
    torch.save(graph.update({"x": torch.ones(4, 1)}), "graph.pt")
    with pytest.raises(
        InputError, match=r"graph.pt: 'train_mask' and 'edge_train_mask' both split the edges"
    ):
        generate("pyg", source="graph.pt")
    torch.save(graph.update({"train_mask": second}), "graph.pt")
    assert generate("pyg", source="graph.pt").split().train.tolist() == [1]


@pytest.mark.parametrize(("key", "count", "level"), [("y", 1, "graph"), ("edge_y", 3, "edge")])
def test_node_masks_cannot_hold_out_other_targets(key, count, level):
    masks = {f"node_{part}_mask": torch.arange(3) == at for at, part in enumerate(("train", "val", "test"))}
    torch.save([ring(**masks, **{key: torch.full((count,), k + 0.5)}) for k in range(10)], "graphs.pt")
    with pytest.raises(InputError, match=f"graphs.pt: it splits the nodes, but the targets are of {level}s"):
        generate("pyg", source="graphs.pt")
    assert generate("pyg", source="graphs.pt", settings={"split": "random"}).split().level == "graph"


def test_a_tu_export_keeps_a_second_target_field(cli, tmp_path):
    schema = Schema(tuple(Field(name, "node", "target", "float32") for name in ("y", "mass")))
    no_edges, targets = np.zeros(0, int), {"y": np.float32([1]), "mass": np.float32([2])}
    dataset = stored([GraphRecord(1, no_edges, no_edges, targets)] * 3, schema, [Counts(1, 1, 1).split()])
    cli("export", dataset.path, "--format", "tu", "--out", tmp_path / "out")
    (path,) = (tmp_path / "out").rglob("*_node_targets.txt")
    assert np.loadtxt(path, delimiter=",").tolist() == [[1, 2]] * 3
