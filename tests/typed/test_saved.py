import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gnnkit
from gnnkit.core.dgl import import_dgl
from gnnkit.core.errors import InputError
from gnnkit.data.records import PARTS
from gnnkit.data.typed import type_names
from tests.datasets.user.test_saved_graphs import needs_dgl
from tests.typed.small import AGE, AREA, MASKS, PART, SIZES, YEAR_AND_PAGES, hetero_data, heterograph

geometric = pytest.importorskip("torch_geometric.data")


def imported(data, **options):
    return gnnkit.generate("pyg", source=data, **options)


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_each_type_has_its_own_inputs_and_one_has_the_target_and_the_split(cli):
    dataset = imported(hetero_data())
    node = dataset.graph(0).node
    assert type_names(dataset.schema, "node") == ("author", "paper", "venue")
    assert np.array_equal(node["author.x"], np.pad(AGE, ((0, 43), (0, 0))))
    assert np.array_equal(node["paper.x"], np.pad(YEAR_AND_PAGES, ((30, 3), (0, 0))))
    assert node["y"].tolist() == [*AREA, *[-1] * 43]
    assert node["id"][[29, 30]].tolist() == ["author:29", "paper:0"]
    for number, part in enumerate(PARTS):
        assert dataset.split()[part].tolist() == np.flatnonzero(number == PART).tolist()
    shown = json.loads(cli("info", "pyg", "--json", "--verify").stdout)
    assert (shown["types"]["node"], shown["warnings"]) == (SIZES, [])
    assert "30 author, 40 paper, 3 venue" in cli("info", "pyg").stdout


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_the_graph_is_that_of_to_homogeneous(seed):
    random, data = np.random.default_rng(seed), geometric.HeteroData()
    sizes = dict(zip("abc", random.integers(1, 5, 3).tolist(), strict=True))
    for kind, size in sizes.items():
        data[kind].num_nodes = size
    for relation in [("a", "r", "a"), ("a", "r", "c"), ("a", "s", "c"), ("c", "r", "b")]:
        ends = random.integers(0, [[sizes[relation[0]]], [sizes[relation[2]]]], (2, random.integers(6)))
        data[relation].edge_index, data[relation].edge_attr = torch.tensor(ends), torch.rand(ends.shape[1], 1)
    theirs, ours = data.to_homogeneous(), imported(data).graph(0)
    weights = sum(values for name, values in ours.edge.items() if name.endswith(".x")).ravel()
    assert ours.node["type"].tolist() == theirs.node_type.tolist()
    assert sorted(zip(ours.src, ours.dst, ours.edge["type"], weights, strict=True)) == sorted(
        zip(
            *theirs.edge_index.numpy(),
            theirs.edge_type.numpy(),
            theirs.edge_attr.numpy().ravel(),
            strict=True,
        )
    )


def test_every_way_of_saving_it_gives_one_dataset():
    expected = imported(hetero_data()).content_id
    indices = {f"{part}_idx": MASKS[f"{part}_mask"].nonzero()[:, 0] for part in PARTS}
    looked_at = hetero_data()
    assert not looked_at["publisher"]
    torch.save(hetero_data(), "one.pt")
    torch.save([hetero_data(indices)], "indices.pt")
    torch.save(hetero_data({"split": torch.tensor(PART)}).to_dict(), "dict.pt")
    torch.save(looked_at, "empty-store.pt")
    geometric.InMemoryDataset.save([hetero_data()], "processed.pt")
    gnnkit.export("pyg", "pyg", "exported.pt")
    for path in Path().glob("*.pt"):
        assert imported(path, alias="again").content_id == expected, path


@needs_dgl
def test_a_heterograph_gives_the_same_dataset():
    expected = imported(hetero_data()).content_id
    import_dgl().save_graphs("graph.bin", [heterograph()])
    gnnkit.export("pyg", "dgl", "exported.bin")
    for path in ("graph.bin", "exported.bin"):
        assert gnnkit.generate("dgl", source=path).content_id == expected, path


def test_a_random_split_and_folds_hold_only_the_targets_type():
    split = imported(hetero_data({})).split()
    assert sorted(np.concatenate([split[part] for part in PARTS])) == list(range(30))
    data = hetero_data({key: torch.stack([mask, mask.roll(1)], 1) for key, mask in MASKS.items()})
    data["paper"].train_mask = torch.ones(40, dtype=torch.bool)
    assert imported(data).split(1).train.tolist() == np.flatnonzero(np.roll(PART, 1) == 0).tolist()


def test_many_typed_graphs_have_graph_targets_and_may_lack_a_type():
    graphs = [hetero_data({}) for _ in range(10)]
    for number, graph in enumerate(graphs):
        del graph["author"].y
        graph.y, graph["author"].x = torch.tensor([number % 2]), graph["author"].x + number
    geometric.InMemoryDataset.save(graphs, "processed.pt")
    assert imported("processed.pt").content_id == imported(graphs).content_id
    graphs[0] = graphs[0].node_type_subgraph(["paper", "venue"])
    dataset = imported(graphs)
    assert dataset.read().graph["y"].tolist() == [0, 1] * 5
    assert dataset.graph(0).node["type"].tolist() == [1] * 40 + [2] * 3
    (run,) = gnnkit.train("simple-hgn", dataset, epochs=1, settings={"model.width": 4})
    gnnkit.predict(run, dataset, out="stored.csv")
    torch.save(graphs[1:], "some.pt")
    gnnkit.predict(run, "some.pt", out="some.csv")
    stored, some = (
        [float(row["probability_of_1"]) for row in rows_of(f"{n}.csv")] for n in ("stored", "some")
    )
    assert some == pytest.approx(stored[1:], abs=1e-5)


def test_predict_gives_the_targets_type_and_knows_types_by_name():
    (run,) = gnnkit.train("rgcn", imported(hetero_data()), epochs=2, settings={"model.width": 8})
    more = hetero_data()
    more["agency"].num_nodes = 2  # it comes first, and so moves every other type's number
    torch.save(more, "more.pt")
    torch.save(hetero_data(), "same.pt")
    gnnkit.predict(run, "same.pt", out="same.csv")
    gnnkit.predict(run, "more.pt", out="more.csv")
    same, more = rows_of("same.csv"), rows_of("more.csv")
    assert [row["node_id"] for row in same] == [f"author:{k}" for k in range(30)]
    assert [row["note"] for row in same] == [""] * 30
    assert [row["probability"] for row in more[-30:]] == [row["probability"] for row in same]
    assert "not seen in training: node type 'agency'" in more[0]["note"]


def _set(key, name, value):
    return lambda data: data[key].update({name: value})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            _set(("paper", "in", "venue"), "edge_index", torch.tensor([[40], [0]])),
            "name paper 40, but those run from 0 to 39",
        ),
        (
            _set(("paper", "of", "year"), "edge_index", torch.tensor([[0], [0]])),
            "join 'year' nodes, and there are none",
        ),
        (_set(("paper", "in", "venue"), "edge_index", torch.zeros(2, 1)), "whole node numbers"),
        (
            _set(("paper", "in", "venue"), "edge_index", torch.zeros(5, 2)),
            "'paper__in__venue': edge_index must be",
        ),
        (_set("paper", "y", torch.zeros(40).long()), "both 'author.y' and 'paper.y' could be the target"),
        (_set("author", "y", torch.zeros(7)), "'author': 'y' does not have a row for each of the 30 nodes"),
        (_set("author", "test_idx", torch.tensor([31])), "'author': 'test_idx' names node 31"),
        (_set("term", "word", "a"), "'term' has neither x nor num_nodes"),
    ],
)
def test_a_fault_is_named_with_its_type(spoil, message):
    spoil(data := hetero_data())
    torch.save(data, "bad.pt")
    with pytest.raises(InputError, match=f"bad.pt: .*{message}"):
        imported("bad.pt")


def test_target_and_inputs_name_a_types_field():
    data = hetero_data()
    data["paper"].y = torch.arange(40) % 2
    dataset = imported(data, target="paper.y", settings={"inputs": "paper.x"})
    assert [f.name for f in dataset.schema.at("node", "input")] == ["type", "paper.x"]
    assert sorted(np.concatenate([dataset.split()[part] for part in PARTS])) == list(range(30, 70))


@needs_dgl
def test_labels_of_no_known_type_are_pointed_out():
    import_dgl().save_graphs("graph.bin", [heterograph()], {"train_idx": torch.arange(5)})
    with pytest.raises(InputError, match="'train_idx' is beside the graph, so its type is unknown"):
        gnnkit.generate("dgl", source="graph.bin")


def test_mixed_objects_and_unreached_types_are_pointed_out():
    with pytest.raises(InputError, match="graph 1 is a Data object, and other graphs are HeteroData"):
        imported([hetero_data(), geometric.Data(num_nodes=2)])
    one_way = hetero_data()
    del one_way["paper", "by", "author"]
    assert any(each.startswith("No edge ends at 'author'") for each in imported(one_way).manifest.changes)
