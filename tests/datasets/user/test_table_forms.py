"""Tables as people have them give the dataset of the tidy ones, or a message that names the cause."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.datasets.generation.generate import generate
from tests.files.workbooks import write_workbook

NAMES = ["ann", "bo", "cy", "di"]
NODES = "node_id,size,label\nann,0.5,x\nbo,1.5,y\ncy,2,x\ndi,4,y\n"
EDGES = "src_id,dst_id,weight\nann,bo,0.5\nbo,cy,2\ndi,bo,3\n"
BARE = EDGES.partition("\n")[2]


def imported(edges=EDGES, nodes=NODES, target="label", **settings):
    Path("links.txt").write_text(edges)
    Path("people.csv").write_text(nodes or "")
    return generate(
        "tables", edges="links.txt", nodes=nodes and "people.csv", target=target, settings=settings
    )


def said(dataset):
    return " ".join(dataset.manifest.changes)


def named_edges(graph):
    return sorted(zip(graph.node["id"][graph.src], graph.node["id"][graph.dst], strict=True))


@pytest.mark.parametrize(
    ("form", "remark"),
    [
        ({"edges": "Source,Target,Weight\n" + BARE, "nodes": NODES.replace("node_id", "Id")}, "'Source'"),
        ({"edges": "payer,payee,weight\n" + BARE, "nodes": NODES.replace("node_id", "who")}, "'who'"),
        ({"edges": "to,from,weight\n" + BARE, "src_id": "to", "dst_id": "from"}, "'to' and 'from'"),
        ({"edges": BARE}, "read as src_id, dst_id, weight"),
        ({"edges": "% directed\n#3 edges\n" + BARE.replace(",", " \t ")}, "2 lines above the first row"),
        ({"edges": "My links\n\n" + BARE.replace(",", ";").replace(".", ",")}, "1 line above"),
        ({"edges": "# FromNodeId\tToNodeId\tweight\n" + BARE.replace(",", " ")}, "'FromNodeId'"),
        ({"edges": "ann bo {'weight': 0.5}\nbo cy {'weight': 2}\ndi bo {'weight': 3}\n"}, "no header"),
        ({"edges": EDGES + "Total,,5.5\n", "nodes": NODES + "TOTAL,8,\nMean,2,\n"}, "line 6 ('TOTAL')"),
        ({"edges": BARE + "Total,3,5.5\n"}, "line 4 ('Total')"),
    ],
)
def test_saved_forms_give_the_tidy_dataset(form, remark):
    dataset = imported(**form)
    assert dataset.content_id == imported().content_id and remark in said(dataset)


def test_workbooks_and_folders_of_other_names():
    def cells(text):
        return [[float(c) if c[0].isdigit() else c for c in line.split(",")] for line in text.splitlines()]

    tidy = imported().content_id
    write_workbook("both.xlsx", Notes=[["by hand"]], Edges=cells(BARE), Nodes=cells(NODES))
    assert generate("tables", source="both.xlsx", target="label").content_id == tidy
    assert generate("tables", edges="links.txt", nodes="both.xlsx", target="label").content_id == tidy
    Path("mine").mkdir()
    Path("mine/calls.csv").write_text(EDGES)
    write_workbook("mine/staff.xlsx", Sheet1=cells(NODES))
    assert generate("tables", source="mine", target="label").content_id == tidy


def test_a_node_may_be_named_as_a_summary_or_a_heading_is():
    edges = "from,to\nto,total\nmean,total\n"
    graph = imported(edges, "id,label\nfrom,x\nto,y\ntotal,x\nmean,y\n").graph(0)
    assert named_edges(graph) == [("from", "to"), ("mean", "total"), ("to", "total")]


def test_each_graph_s_subtotal_is_no_node():
    nodes = "graph_id,node_id,size\ng,a,1\ng,b,2\ng,Total,3\nh,a,4\nh,b,5\nh,Total,9\n"
    dataset = imported("graph_id,src_id,dst_id\ng,a,b\nh,b,a\n", nodes, None)
    assert dataset.node_counts.tolist() == [2, 2] and "line 4 ('Total'), line 7 ('Total')" in said(dataset)


def test_a_total_in_the_index_of_a_data_frame():
    nodes = ",node_id,label\n0,1,0\n1,2,1\n2,4,1\nTotal,7,2\n"
    assert imported("1 2\n", nodes).graph(0).node["id"].tolist() == ["1", "2", "4"]


@settings(max_examples=10)
@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=1, max_size=8),
    st.sampled_from(" \t,;"),
    st.booleans(),
)
def test_an_edge_list_alone_is_what_networkx_wrote(pairs, delimiter, data):
    graph = nx.DiGraph(pairs)
    lines = nx.generate_edgelist(graph, " " if data else delimiter, data=data)
    read = imported("\n".join(lines), None, None).graph(0)
    assert read.node["id"].tolist() == list(map(str, sorted(graph)))
    assert named_edges(read) == sorted((str(a), str(b)) for a, b in graph.edges)


def test_ids_as_numpy_and_r_save_them():
    np.savetxt("saved.txt", [[1, 20], [20, 100000]])
    plain = imported("1 20\n20 100000\n", None, None).content_id
    assert generate("tables", edges="saved.txt").content_id == plain
    assert imported("1,20\n20,1e+05\n", None, None).content_id == plain
    assert imported("1e5 2\n2 100000\n", None, None).graph(0).num_nodes == 3


def test_odd_edge_lists_are_remarked_on():
    assert "but not '#REF!'" in said(imported("1,2\n2,3\n3,#REF!\n", None, None))
    assert "There are no edges" in said(imported("source,target\n"))
    assert "src_id, dst_id, weight" in said(imported(BARE.replace("0.5", "NA")))


@pytest.mark.parametrize("other", ["new york", "New\u00a0York", "New  York", "New York."])
def test_an_id_typed_in_two_ways_is_asked_about(other):
    dataset = imported(f"source,target\nNew York,Rome\nRome,{other}\n", None, None)
    assert dataset.graph(0).num_nodes == 3
    assert "{!r} and {!r} are two nodes".format(*sorted(["New York", other])) in said(dataset)
    assert "two nodes" not in said(imported("source,target\nNew York,Rome\nRome,New York\n", None, None))


def test_columns_without_a_header_are_known_by_number():
    dataset = imported("g b a\ng a c\nh a b\n", None, None, graph_id=1, src_id=3, dst_id=2)
    assert [named_edges(dataset.graph(k)) for k in (0, 1)] == [[("a", "b"), ("c", "a")], [("b", "a")]]
    assert imported(BARE, NODES.partition("\n")[2], "nodes.3").graph(0).node["y"].tolist() == [0, 1, 0, 1]


def test_a_gephi_table_says_that_it_is_undirected():
    rows = "".join(f"{row},Undirected,{k}\n" for k, row in enumerate(BARE.splitlines()))
    dataset = imported("Source,Target,Weight,Type,Id\n" + rows, NODES.replace("label", "target"), "target")
    assert (
        dataset.content_id
        == imported(nodes=NODES.replace("label", "target"), target="target", directed=False).content_id
    )


def with_columns(headings, *rows):
    return "".join(
        f"{line},{more}\n" for line, more in zip(NODES.splitlines(), [headings, *rows], strict=True)
    )


@pytest.mark.parametrize(
    "columns",
    [
        ("train_mask,val_mask,test_mask", "False,False,True", "True,False,False", "False,True,False", ",,"),
        ("Test,Valid,is_train", "1,0,0", "0,0,1.0", "0,1,0", "0,0,0"),
        ("subset,train_mask", "Test,0", "train,1", "validation,0", ",0"),
    ],
)
def test_masks_are_the_split_and_never_inputs(columns):
    dataset = imported(nodes=with_columns(*columns))
    assert [dataset.split()[part].tolist() for part in ("train", "val", "test")] == [[1], [2], [0]]
    assert [field.columns for field in dataset.schema.at("node", "input")] == [("size",)]
    assert imported(nodes=with_columns(*columns), split="random").content_id == imported().content_id


@pytest.mark.parametrize(
    "form", ['"{}, {}"', '"{},{}"', '"[{}, {}]"', "[{} {}]", "{} {}", "{};{}", '"tensor([{}, {}])"']
)
def test_vector_cells(form):
    values = [[0.25, -1], [3, 0.5], [1e-05, 2], [0, 7.5]]
    graph = imported(nodes=with_columns("feat", *(form.format(*each) for each in values))).graph(0)
    np.testing.assert_allclose(graph.node["x"][:, 1:], values)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"edges": "a b\nc d\n", "nodes": None, "target": None}, "line 1: 'a, b' could be a header or a row"),
        ({"edges": BARE + "ann\n"}, "line 4: 1 cell, but the other rows have 3"),
        ({"edges": ",2\n2,3\n3,1\n", "nodes": None, "target": None}, "line 1: an edge needs two ids"),
        ({"edges": "1 2\n2 NaN\n", "nodes": None, "target": None}, "line 2, .*no node 'NaN'"),
        ({"edges": "1\n2\n"}, "an edge needs two ids"),
        ({"edges": "%%MatrixMarket matrix\n3 3 1\n1 2 1\n"}, "Matrix Market"),
        ({"src_id": "payer"}, "no column 'payer' for src_id"),
        ({"nodes": "age,who,label\n30,ann,x\n31,bo,y\n"}, "has no node 'ann'.*--set node_id=COLUMN"),
        (
            {"nodes": with_columns("train_mask,test_mask", "1,0", "1,1", "0,1", "0,0")},
            "line 3: .*both train and test",
        ),
        ({"nodes": with_columns("v", "1 2", "3 4", "5 6 7", "8 9")}, "line 4: 'v' should hold 2 numbers"),
        ({"nodes": with_columns("pay", "1 200", "3 400", "5 600", "8 900")}, "thousands separator"),
    ],
)
def test_what_is_unclear_is_named(form, message):
    with pytest.raises(InputError, match=message):
        imported(**form)


def test_the_nodes_ids_are_the_column_that_holds_the_edges_ends():
    rows = [line.split(",") for line in NODES.splitlines()[1:]]
    nodes = "size,Name,Login,label\n" + "".join(f"{size},Dr {who},{who},{y}\n" for who, size, y in rows)
    dataset = imported(nodes=nodes, ignore="name")
    assert dataset.content_id == imported().content_id and "taken from 'Login'" in said(dataset)
    with pytest.raises(InputError, match=r"no node 'di'.*'Name'; --set node_id=COLUMN"):
        imported(nodes=NODES.replace("node_id", "Name").replace("di", "ed"))


def test_inputs_names_the_only_columns_that_a_model_sees():
    dataset = imported(inputs="size")
    assert dataset.content_id == imported(ignore="weight").content_id != imported().content_id
    assert "'weight' of links.txt: it is not among the inputs" in said(dataset)
    with pytest.raises(InputError, match="it is a target, so it cannot be an input"):
        imported(inputs="size,label")


@pytest.mark.parametrize("date", ["2024-03-0{}", "2024-03-0{}T10:30:00Z", "{}/3/2024 9:05 PM", "0{}.03.24"])
def test_a_column_of_dates_is_left_out_and_named(date):
    header, *rows = EDGES.splitlines()
    edges = f"{header},when\n" + "".join(f"{row},{date.format(k + 1)}\n" for k, row in enumerate(rows))
    dataset = imported(edges)
    assert dataset.content_id == imported().content_id
    assert "'when' of links.txt: it holds dates" in said(dataset)
    with pytest.raises(InputError, match="is not a number"):
        imported(edges + "ann,cy,1,45000\n")
