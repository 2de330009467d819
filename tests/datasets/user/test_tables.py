import csv
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.datasets.generation.generate import generate
from tests.datasets.user.samples import EDGES, GRAPHS, NODES, random_tables, write_tables


def imported(target="energy", *, settings=None, skip_invalid=False, **texts):
    folder = write_tables(**texts)
    return generate("tables", source=folder, target=target, settings=settings, skip_invalid=skip_invalid)


def edges_of(graph):
    return list(zip(graph.src.tolist(), graph.dst.tolist(), graph.edge["x"][:, 0].tolist(), strict=True))


def test_graphs_are_gathered_from_rows_in_any_order():
    dataset = imported()
    a, b, c = map(dataset.graph, range(3))
    assert (a.node["id"].tolist(), a.node["x"].tolist()) == (["p", "q", "lonely"], [[2.5], [4], [0.5]])
    assert dataset.schema.at("node", "input")[1].vocabulary == (("Cl", "Na"),)
    assert a.node["categories"].tolist() == [0, 1, 1]
    assert (edges_of(a), edges_of(b), edges_of(c)) == ([(1, 0, 0.5), (0, 1, 2)], [(0, 1, 1.25)], [])
    np.testing.assert_array_equal(dataset.read().graph["y"], [1.5, np.nan, -3.25])
    assert "Kept 1 edge without a reverse" in " ".join(dataset.manifest.changes)


def test_undirected_tables_get_only_the_reverses_that_they_lack():
    dataset = imported(settings={"directed": False})
    assert edges_of(dataset.graph(0)) == [(1, 0, 0.5), (0, 1, 2)]
    assert edges_of(dataset.graph(1)) == [(1, 0, 1.25), (0, 1, 1.25)]


def test_a_zip_saved_by_a_european_spreadsheet():
    def saved(text):
        header, _, rows = text.partition("\n")
        text = f"Run 7\n\n{header.upper().replace('_', ' ')}\n{rows}"
        return text.replace(",", " ; ").replace(".", ",").replace("\n", "\r\n")

    write_tables("packed/work/tables", nodes=saved(NODES), edges=saved(EDGES), graphs=saved(GRAPHS))
    write_tables("packed/__MACOSX/tables", nodes="junk")
    archive = shutil.make_archive("mine", "zip", "packed")
    assert generate("tables", source=archive, target="energy").content_id == imported().content_id


@pytest.mark.parametrize(
    ("texts", "message", "nodes", "edges"),
    [
        (
            {"edges": EDGES + "a,p,gone,1\n"},
            "edges.csv, line 5, column 'dst_id': graph 'a' has no node 'gone'",
            6,
            3,
        ),
        (
            {"edges": EDGES + "z,p,q,1\n"},
            "edges.csv, line 5, column 'graph_id': graph 'z' is not in graphs",
            6,
            3,
        ),
        ({"edges": EDGES + "a,p,q,inf\n"}, "edges.csv, line 5, column 'weight': 'inf' is not a finite", 6, 3),
        (
            {"nodes": NODES + "a,p,1,Na\n"},
            "nodes.csv, line 8, column 'node_id': node 'p' is listed twice",
            6,
            3,
        ),
        ({"nodes": NODES + "a,r,inf,Na\n"}, "nodes.csv, line 8, column 'mass': 'inf' is not", 6, 3),
        (
            {"nodes": NODES.replace("-0.25", "x")},
            "nodes.csv, line 4, column 'mass': 'x' is not a number",
            5,
            2,
        ),
        ({"graphs": GRAPHS + "d,1\n"}, "graphs.csv, line 5, column 'graph_id': graph 'd' has no nodes", 6, 3),
        ({"graphs": GRAPHS + "c,1\n"}, "graphs.csv, line 5, column 'graph_id': graph 'c' is on line 4", 5, 3),
    ],
)
def test_a_bad_row_is_an_error_or_is_skipped_and_listed(texts, message, nodes, edges):
    with pytest.raises(InputError, match=message):
        imported(**texts)
    manifest = imported(skip_invalid=True, **texts).manifest
    assert (manifest.nodes, manifest.edges) == (nodes, edges)
    assert message in " ".join(manifest.changes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "enrgy"}, "Did you mean 'energy'"),
        ({"target": "node_id"}, "an id cannot be"),
        ({"target": ["mass", "energy"]}, "nodes.mass and graphs.energy"),
        ({"edges": None}, "it has no edges.csv"),
        ({"edges": "src_id,dst_id\np,q\n"}, "edges.csv, line 1: there is no column 'graph_id'"),
        ({"settings": {"max_graph_nodes": 2}}, "3 nodes, over the limit"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        imported(**options)


def test_columns_that_are_no_inputs_are_left_out_and_reported():
    nodes = ",node_id,name,zip,secret,size\n" + "".join(
        f"{k},{k},n{'x' * k},{k % 2}0,1,{k}\n" for k in range(12)
    )
    chosen = {"categories": "zip", "ignore": "secret"}
    dataset = imported(None, nodes=nodes, edges="src_id,dst_id\n", graphs=None, settings=chosen)
    assert [field.columns for field in dataset.schema.at("node", "input")] == [("size",), ("zip",)]
    assert sum(change.startswith("Left out") for change in dataset.manifest.changes) == 2


RING_NODES = "node_id,label\n" + "".join(f"{k},{'ab'[k % 2]}\n" for k in range(20))


def test_one_graph_is_split_by_its_nodes():
    split = imported("label", nodes=RING_NODES, edges="src_id,dst_id\n0,1\n", graphs=None).split()
    assert (split.level, len(split.train), sorted(split.val % 2), sorted(split.test % 2)) == (
        "node",
        16,
        [0, 1],
        [0, 1],
    )


def test_ids_that_pandas_saved_as_floats():
    graph = imported("label", nodes=RING_NODES, edges="src_id,dst_id\n3.0,12.0\n", graphs=None).graph(0)
    assert (graph.src.tolist(), graph.dst.tolist()) == ([3], [12])


def test_a_given_split_of_edges_follows_them_when_they_are_sorted():
    edges = "src_id,dst_id,y,split\n5,9,0.5,test\n3,2,1.5,train\n7,0,2.5,val\n1,4,3.5,\n"
    dataset = imported("y", nodes=RING_NODES, edges=edges, graphs=None, settings={"directed": False})
    y, split = dataset.graph(0).edge["y"], dataset.split()
    assert [y[split[part]].tolist() for part in ("train", "val", "test")] == [[1.5] * 2, [2.5] * 2, [0.5] * 2]


def test_a_random_split_keeps_an_edge_with_its_reverse():
    edges = "src_id,dst_id,y\n" + "".join(f"{k},{(k + 1) % 20},{k}.5\n" for k in range(20))
    dataset = imported("y", nodes=RING_NODES, edges=edges, graphs=None, settings={"directed": False})
    y, split = dataset.graph(0).edge["y"], dataset.split()
    assert [len(set(y[split[part]])) for part in ("train", "val", "test")] == [16, 2, 2]


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_every_edge_joins_the_nodes_that_its_row_names(seed):
    folder = random_tables("random", seed)
    dataset = generate("tables", source=folder, target="of_graph")
    stored = [
        (graph.graph["id"].item(), graph.node["id"][src], graph.node["id"][dst], f"{weight:.2f}")
        for graph in map(dataset.graph, range(len(dataset)))
        for src, dst, weight in edges_of(graph)
    ]
    rows = csv.reader((folder / "edges.csv").read_text().splitlines()[1:])
    assert sorted(stored) == sorted(tuple(row[:4]) for row in rows)


def test_two_files_for_one_table_are_refused():
    folder = write_tables()
    (folder / "edges.tsv").write_text("graph_id\tsrc_id\tdst_id\n")
    with pytest.raises(InputError, match=r"both edges.csv and edges.tsv"):
        generate("tables", source=folder, target="energy")


def test_an_id_is_one_id_however_its_accent_is_stored():
    composed, apart = ",\u00e9,", ",e\u0301,"
    clean = imported(nodes=NODES.replace(",q,", composed), edges=EDGES.replace(",q,", composed))
    mixed = imported(nodes=NODES.replace(",q,", apart), edges=EDGES.replace(",q,", composed))
    assert mixed.content_id == clean.content_id


def test_a_split_of_nodes_cannot_hold_out_the_targets_of_graphs():
    header, *rows = NODES.splitlines()
    nodes = [f"{header},split", *map(",".join, zip(rows, ["train", "val", "test"] * 2, strict=True))]
    with pytest.raises(InputError, match="column 'split': the nodes are split, but the targets are not"):
        imported(nodes="\n".join(nodes))
