import json
import re
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.datasets.generation.generate import generate
from gnnkit.datasets.published.tu.files import read_tu
from gnnkit.files.archives import Archive, Limits
from tests.data.builders import graphs_of, mirror, write_folder, write_zip

# A path with an isolated node, a graph with no edges, a pair, and a lone last node.
FILES = {
    "A": "1, 2\n2, 1\n6, 7\n7, 6\n",
    "graph_indicator": "1\n1\n1\n2\n2\n3\n3\n4\n",
    "graph_labels": "-1\n1\n1\n-1\n",
    "node_labels": "1\n4\n1\n1\n1\n4\n4\n1\n",
    "node_attributes": "0, 1.5\n1, 2.5\n0, 0\n0, 0\n1, 0\n1, 0\n0, 0\n0, -7e-1\n",
    "edge_labels": "0\n1\n1\n1\n",
}


def named(files, folder="", name="SET"):
    return {f"{folder}{name}_{kind}.txt": text for kind, text in files.items() if text is not None}


def imported(options=None, **changes):
    return generate("tu", source=write_zip("set.zip", named({**FILES, **changes})), **(options or {}))


def test_every_node_graph_and_column_is_kept_for_what_it_is():
    dataset = imported()
    whole, fields = dataset.read(), {(field.level, field.name): field for field in dataset.schema.fields}
    assert (dataset.node_counts.tolist(), dataset.edge_counts.tolist()) == ([3, 2, 2, 1], [2, 0, 2, 0])
    assert (whole.src.tolist(), whole.edge["x"].tolist()) == ([1, 0, 1, 0], [1, 0, 1, 1])
    assert whole.node["x"].tolist() == [0, 3, 0, 0, 0, 3, 3, 0] and whole.graph["y"].tolist() == [0, 1, 1, 0]
    assert fields["node", "x"].vocabulary == (("1", "2", "3", "4"),)
    assert fields["node", "attributes"].vocabulary is None and whole.node["attributes"][1].tolist() == [
        1,
        2.5,
    ]
    assert dataset.manifest.changes == ["The classes -1, 1 are stored as 0 to 1."]


def test_attributes_of_only_0_and_1_stay_numbers():
    dataset = imported(node_labels=None, node_attributes="0\n1\n" * 4)
    [x] = dataset.schema.at("node")
    assert (x.name, x.dtype, x.shape, x.vocabulary) == ("x", "float32", (1,), None)
    assert not imported(node_labels=None, node_attributes=None).schema.at("node")


def test_graph_attributes_without_labels_are_a_regression_target():
    dataset = imported(graph_labels=None, graph_attributes="0.5\n1\n2\n-3\n")
    assert dataset.schema.metric == "mae" and dataset.read().graph["y"].tolist() == [0.5, 1, 2, -3]


def test_repeated_and_one_way_edges_are_reported():
    changes = {"A": FILES["A"] + "1, 2\n1, 2\n4, 5\n", "edge_labels": FILES["edge_labels"] + "0\n1\n0\n"}
    dataset = imported(**changes)
    repeated, one_way, _ = dataset.manifest.changes
    assert dataset.edge_counts.tolist() == [3, 1, 2, 0] and "Dropped 1 lines" in repeated
    assert "1 edges in 1 graphs have no reverse (first in graph 1" in one_way
    assert imported({"settings": {"keep_repeated_edges": True}}, **changes).edge_counts[0] == 4


def test_an_empty_file_of_edges_is_reported():
    assert "file of edges is empty" in imported(A="", edge_labels=None).manifest.changes[0]


def test_files_as_people_save_them_give_the_same_dataset():
    clean = imported().content_id
    savings = [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(", ", "\t").encode("utf-16"),
        lambda text: text.replace(", ", ";").replace(".", ","),
        lambda text: "\n" + text.replace("\n", "  \n\n").replace(", ", " , "),
    ]
    for save in savings:
        files = {name.upper(): save(text) for name, text in named(FILES, "deep/SET//").items()}
        files["__MACOSX/deep/SET/._SET_A.txt"] = b"\x00\x05"
        assert generate("tu", source=write_zip("saved.zip", files)).content_id == clean


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": "1, 2\n\n2, 9\n"}, "SET_A.txt, line 3, column 2: there is no node 9"),
        ({"A": "0, 1\n"}, "SET_A.txt, line 1, column 1: there is no node 0"),
        ({"A": "1, 2\n3, 4\n"}, "SET_A.txt, line 2: this edge joins graph 1 to graph 2"),
        ({"A": None}, "has no SET_A.txt"),
        ({"graph_indicator": "0\n1\n"}, "line 1: graph 0, but graphs are numbered from 1"),
        (
            {"graph_indicator": "1\n99999999999\n"},
            "line 2: graph 99999999999 has nodes, but graph 2 has none",
        ),
        ({"graph_indicator": ""}, "SET_graph_indicator.txt: the file is empty"),
        ({"graph_labels": "1\n2\n"}, "SET_graph_labels.txt: it has 2 rows, but there are 4 graphs"),
        ({"graph_labels": "1\ntwo\n1\n2\n"}, "SET_graph_labels.txt, line 2, column 1: 'two'"),
        ({"node_attributes": "1\ninf\n" * 4}, "SET_node_attributes.txt, line 2, column 1: 'inf'"),
    ],
)
def test_a_bad_file_is_named_with_its_place(changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        imported(**changes)


def paths(sizes, restart):
    starts = np.zeros(len(sizes), int) if restart else np.cumsum([0, *sizes])
    pairs = [
        (start + k, start + k + 1) for start, size in zip(starts, sizes, strict=False) for k in range(1, size)
    ]
    return {
        "A": "".join(f"{a},{b}\n{b},{a}\n" for a, b in pairs),
        "graph_indicator": "".join(f"{graph}\n" * size for graph, size in enumerate(sizes, 1)),
        "graph_labels": "".join(f"{graph % 3}\n" for graph in range(1, len(sizes) + 1)),
    } | dict.fromkeys(["node_labels", "node_attributes", "edge_labels"])


@settings(max_examples=15)
@given(st.lists(st.integers(2, 6), min_size=5, max_size=8), st.booleans())
def test_node_numbers_that_restart_are_refused(sizes, skip_invalid):
    with pytest.raises(InputError, match=r"SET_A.txt, line \d+: .*must run on"):
        imported({"skip_invalid": skip_invalid}, **paths(sizes, restart=True))


def test_graphs_without_nodes_are_left_out_and_the_others_keep_their_labels():
    files = paths([0, 2, 3, 0, 4, 5, 0], restart=False)
    dataset = imported(**files)
    assert dataset.schema.targets[0].vocabulary == (("0", "2"),)
    assert (dataset.node_counts.tolist(), dataset.read().graph["y"].tolist()) == ([2, 3, 4, 5], [1, 0, 1, 0])
    assert (
        "Left out 3 graphs with a label but no nodes: 1, 4, 7 (counting from 1)." in dataset.manifest.changes
    )

    folds = {"SET_train.index": "0,5,1\n", "SET_val.index": "3,4\n", "SET_test.index": "2,6\n"}
    split = imported({"settings": {"folds_file": str(write_zip("folds.zip", folds))}}, **files).split()
    assert (sorted(split.train), split.val.tolist(), split.test.tolist()) == ([0, 3], [2], [1])


def test_one_label_too_many_could_be_a_heading():
    files = paths([2, 3, 4, 0], restart=False)
    with pytest.raises(InputError, match=r"4 rows, but there are 3 graphs. Remove any heading"):
        imported(**files)
    assert imported({"skip_invalid": True}, **files).read().graph["y"].tolist() == [1, 2, 0]


def test_bad_edges_are_skipped_on_request_with_their_labels():
    files = {"A": "1, 2\n3, 4\n2, 1\n6, 7\n8, 9\n7, 6\n", "edge_labels": "0\n0\n1\n1\n0\n1\n"}
    dataset = imported({"skip_invalid": True}, **files)
    assert dataset.content_id == imported().content_id


def test_the_limit_on_nodes_is_adjustable():
    with pytest.raises(InputError, match=r"3 nodes, over the limit of 2.*max_graph_nodes"):
        imported({"settings": {"max_graph_nodes": 2}})


@settings(max_examples=20)
@given(st.lists(st.integers(0, 2), max_size=6), st.randoms())
def test_nodes_and_edges_may_come_in_any_order(owners, rng):
    owners = rng.sample([*owners, 0, 1, 2], len(owners) + 3)
    pairs = [(a, b) for a, first in enumerate(owners) for b, second in enumerate(owners) if first == second]
    edges = rng.sample(pairs, rng.randint(0, len(pairs)))
    files = {
        "A": "".join(f"{a + 1},{b + 1}\n" for a, b in edges),
        "graph_indicator": "".join(f"{owner + 1}\n" for owner in owners),
    }
    read = read_tu(Archive([write_folder("any", named(files))], Limits()))
    for graph in range(3):
        (_, src, dst), nodes = read.structure(graph), read.rows("node", graph)
        assert nodes.tolist() == [node for node, owner in enumerate(owners) if owner == graph]
        assert list(zip(nodes[src], nodes[dst], strict=True)) == [
            edges[row] for row in read.rows("edge", graph)
        ]
        assert len(src) == sum(owners[a] == graph for a, _ in edges)


def test_a_set_is_downloaded_by_name_and_another_set_is_never_taken_for_it(monkeypatch):
    with mirror(monkeypatch, write_zip("set.zip", named(FILES)).read_bytes()) as asked:
        assert len(generate("tu", settings={"name": "SET"})) == 4
    assert asked == ["/files/SET.zip"]
    with pytest.raises(InputError, match="it holds SET, not MUTAG"):
        generate("mutag", source="set.zip")


@pytest.mark.parametrize(
    ("train", "cause"), [("0,1", "graph 1 more than once"), ("0", "holds 3 graphs"), ("0,4", "names graph 4")]
)
def test_folds_that_do_not_partition_the_set_are_refused(train, cause):
    write_folder("folds", {"SET_train.index": train, "SET_val.index": "1", "SET_test.index": "2"})
    with pytest.raises(InputError, match=f"SET_val.index: fold 0 .*{cause}"):
        imported({"settings": {"folds_file": "folds/SET_val.index"}})


def test_options_that_fold_files_override_are_refused():
    for options in ({"n": 2}, {"seed": 1}, {"settings": {"folds_file": "f", "folds": 3}}):
        with pytest.raises(InputError, match="has no effect"):
            imported({"settings": {"folds_file": "f"}, **options})


@pytest.mark.parametrize(
    ("name", "file", "graphs", "classes", "nodes", "edges", "widths"),
    [
        ("enzymes", "ENZYMES", 600, 6, 32.63, 62.14, [3, 18]),
        ("proteins", "PROTEINS_full", 1113, 2, 39.06, 72.82, [3, 29]),
        ("mutag", "MUTAG", 188, 2, 17.93, 19.79, [7]),
        ("ptc-mr", "PTC_MR", 344, 2, 14.29, 14.69, [18]),
        ("nci1", "NCI1", 4110, 2, 29.87, 32.30, [37]),
        ("imdb-binary", "IMDB-BINARY", 1000, 2, 19.77, 96.53, []),
        ("dd", "DD", 1178, 2, 284.32, 715.66, [89]),
    ],
)
def test_real_sets_have_their_published_counts(real_data, name, file, graphs, classes, nodes, edges, widths):
    dataset = generate(name, source=real_data / "tu" / f"{file}.zip")
    assert (len(dataset), dataset.folds, dataset.standard) == (graphs, 10, True)
    assert [dataset.node_counts.mean().round(2), (dataset.edge_counts.mean() / 2).round(2)] == [nodes, edges]
    assert len(dataset.schema.targets[0].vocabulary[0]) == classes
    assert [
        len(each.vocabulary[0]) if each.vocabulary else each.width for each in dataset.schema.at("node")
    ] == widths
    assert ("Dropped 193062" in str(dataset.manifest.changes)) == (name == "imdb-binary")


def test_published_folds_of_either_layout_are_taken_as_they_are(real_data):
    def with_folds(name):
        options = {"folds_file": str(real_data / "tu" / "folds" / name)}
        dataset = generate("enzymes", source=real_data / "tu" / "ENZYMES.zip", settings=options)
        return [dataset.split(fold) for fold in range(dataset.folds)], zipfile.ZipFile(options["folds_file"])

    folds, archive = with_folds("benchmarking-gnns.zip")
    for part in ("train", "val", "test"):
        lines = archive.read(f"ENZYMES_{part}.index").split()
        assert [fold[part].tolist() for fold in folds] == [list(map(int, line.split(b","))) for line in lines]
    folds, archive = with_folds("gnn-comparison.zip")
    for fold, published in zip(folds, json.loads(archive.read("ENZYMES_splits.json")), strict=True):
        assert fold.test.tolist() == published["test"]
        assert fold.val.tolist() == published["model_selection"][0]["validation"]


def test_a_capped_set_keeps_every_class_though_its_file_is_sorted(real_data):
    dataset = generate("enzymes", source=real_data / "tu" / "ENZYMES.zip", n=48)
    assert np.bincount([record.graph["y"] for record in graphs_of(dataset)]).tolist() == [10] * 6
    assert len(dataset.split().train) == 48 and not dataset.standard and not dataset.notes


@pytest.mark.parametrize(
    ("text", "as_decimals"),
    [
        ("1,5\n-2,25\n", [[1.5], [-2.25]]),
        ("3\n1,5e2\n", [[3], [150]]),
        ("1,5, 2,5\n3,0, 4,5\n", [[1.5, 2.5], [3, 4.5]]),
        ("1,5, 2,5,\n3,0, 4,5,\n", [[1.5, 2.5], [3, 4.5]]),
        ("1,5 , 2,5\n3,0, 4,5 ,\n", [[1.5, 2.5], [3, 4.5]]),
        ("1,5,\t2,5\n3,0,\t4,5\n", [[1.5, 2.5], [3, 4.5]]),
        ("1,5 2\n3 4,5\n", [[1.5, 2], [3, 4.5]]),
    ],
)
def test_commas_that_may_be_decimal_are_refused_until_the_user_says(text, as_decimals):
    with pytest.raises(InputError, match=r"node_attributes.txt, line \d: .*--set decimal=comma"):
        imported(node_attributes=text * 4)
    dataset = imported({"settings": {"decimal": "comma"}}, node_attributes=text * 4)
    assert dataset.read().node["attributes"].tolist() == as_decimals * 4


@pytest.mark.parametrize(
    ("text", "decimal", "values"),
    [
        ("1,5\n2,25\n", "point", [[1, 5], [2, 25]]),
        ("1, 5\n2, 25\n", "auto", [[1, 5], [2, 25]]),
        ("1,5\n2,-25\n", "auto", [[1, 5], [2, -25]]),
        ("1,5\n2,0.5\n", "auto", [[1, 5], [2, 0.5]]),
        ("1,5,6\n2,0,5\n", "auto", [[1, 5, 6], [2, 0, 5]]),
        ('"1,5"\n"2,25"\n', "auto", [[1.5], [2.25]]),
        ('"1,5",2\n3,"2,25"\n', "auto", [[1.5, 2], [3, 2.25]]),
    ],
)
def test_commas_that_have_one_reading_need_no_setting(text, decimal, values):
    dataset = imported({"settings": {"decimal": decimal}}, node_attributes=text * 4)
    assert dataset.read().node["attributes"].tolist() == values * 4


def test_labels_saved_with_a_decimal_comma_are_not_two_columns():
    labels = FILES["graph_labels"].replace("\n", ",0\n")
    with pytest.raises(InputError, match="decimal=comma"):
        imported(graph_labels=labels)
    assert (
        imported({"settings": {"decimal": "comma"}}, graph_labels=labels).content_id == imported().content_id
    )


@pytest.mark.parametrize("kind", FILES)
def test_a_title_is_passed_over_and_reported(kind):
    dataset = imported(**{kind: "My set, saved in 2024\n\nsource;target\n" + FILES[kind]})
    assert dataset.content_id == imported().content_id
    assert f"in SET_{kind}.txt: 'My set, saved in 2024', 'source;target'" in dataset.manifest.changes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": "l, 2\n2, 1\n"}, "line 1, column 1: 'l'"),
        ({"A": "l 2\n2 1\n"}, "line 1, column 1: 'l'"),
        ({"A": "Edges\nl\t2\n2\t1\n"}, "line 2, column 1: 'l'"),
        ({"A": "no edges\n"}, "line 1, column 1: 'no'"),
        ({"A": "Edges\n1, 2\n2, 9\n"}, "line 3, column 2: there is no node 9"),
        ({"graph_labels": "NaN\n1\n1\n2\n"}, "line 1, column 1: 'NaN'"),
        ({"graph_labels": "one\n1\n1\n2\n"}, "3 rows below the text 'one', but there are 4 graphs"),
    ],
)
def test_a_bad_first_row_is_not_taken_for_a_title(changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        imported(**changes)
