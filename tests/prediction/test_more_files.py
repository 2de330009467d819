"""Whatever a run was trained from, `predict` and `eval` take more of it."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import gnnkit
from tests.files.workbooks import write_workbook


def train(dataset):
    small = {"model.width": 8, "model.layers": 2}
    return gnnkit.train("gcn", dataset, seeds=[1], epochs=2, cpu=True, backend="torch", settings=small)[
        0
    ].path


def column(result, name="prediction"):
    return [row[name] for row in result.rows]


def test_a_bare_edge_list_and_a_workbook_of_nodes(cli):
    def write(count):
        rows = [[f"[{k % 3}, {k / 8}]", f"p{k}", "uvw"[k % 3], k % 5 + 0.5] for k in range(count)]
        write_workbook("staff.xlsx", Sheet1=[["feat", "who", "kind", "pay"], *rows, [None, "Total", None, 9]])
        Path("calls.txt").write_text("".join(f"p{k} p{k // 2}\n" for k in range(1, count)))

    write(20)
    files = {"edges": "calls.txt", "nodes": "staff.xlsx"}
    dataset = gnnkit.generate("tables", **files, target="pay", settings={"node_id": "who"})
    run = train(dataset)
    result, stored = gnnkit.predict(run, **files), gnnkit.predict(run, dataset)
    assert column(result, "who") == column(stored, "node_id") == [f"p{k}" for k in range(20)]
    assert column(result) == pytest.approx(column(stored))
    write(2)
    result = gnnkit.predict(run, **files)
    errors = np.array(column(result)) - [0.5, 1.5]
    scored = json.loads(cli("eval", run, "--edges", "calls.txt", "--nodes", "staff.xlsx", "--json").stdout)
    assert scored["results"][0]["value"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)


def test_graph_files_and_edge_lists_alone(caplog):
    graph = nx.path_graph(20)
    nx.set_node_attributes(graph, {k: k % 4 + 0.5 for k in graph}, "pay")
    nx.write_graphml(graph, "g.graphml")
    nx.write_gml(graph, "g.gml")
    nx.write_edgelist(graph, "g.txt")
    dataset = gnnkit.generate("graphml", source="g.graphml", target="pay")
    run = train(dataset)
    expected = column(gnnkit.predict(run, dataset))
    for source in ("g.gml", "g.txt"):
        result = gnnkit.predict(run, source)
        assert column(result) == pytest.approx(expected) and column(result, "node_id") == list(
            map(str, graph)
        )
    errors = np.array(expected) - [k % 4 + 0.5 for k in graph]
    assert gnnkit.evaluate(run, source="g.gml")[0].value == pytest.approx(
        np.sqrt(np.mean(errors**2)), rel=1e-4
    )
    assert "was trained on nodes of 1 of the 1 graphs" in caplog.text


@pytest.mark.parametrize("directed", [None, True])
def test_edge_targets_of_an_undirected_file_keep_their_rows_and_the_import_s_direction(directed):
    graph = nx.gnm_random_graph(12, 20, seed=0)
    nx.set_edge_attributes(graph, {(a, b): a + b / 8 for a, b in graph.edges}, "flow")
    nx.set_node_attributes(graph, {k: k / 4 for k in graph}, "size")
    nx.write_gexf(graph, "g.gexf")
    dataset = gnnkit.generate("graphml", source="g.gexf", target="flow", settings={"directed": directed})
    run = train(dataset)
    stored, read = (
        {(row["src_id"], row["dst_id"]): row["prediction"] for row in gnnkit.predict(run, source).rows}
        for source in (dataset, "g.gexf")
    )
    assert len(read) == 20 and read == pytest.approx({ends: stored[ends] for ends in read})


def test_a_column_s_unit_changes_no_prediction():
    Path("ring.txt").write_text("".join(f"{k} {(k + 1) % 20}\n" for k in range(20)))

    def predicted(unit):
        rows = "".join(f"{k},{k / 20},{(k * 7 % 20 + 1) * unit},{k // 10 + 0.5}\n" for k in range(20))
        Path("people.csv").write_text("id,score,income,y\n" + rows)
        files = {"edges": "ring.txt", "nodes": "people.csv"}
        return column(gnnkit.predict(train(gnnkit.generate("tables", **files, target="y")), **files))

    assert predicted(10_000) == pytest.approx(predicted(0.05), abs=1e-3)


def write_graphs(folder, numbers, row):
    Path(folder).mkdir()
    rows = [{"graph_id": k, **row(k)} for k in numbers]
    lines = [",".join(rows[0]), *(",".join(map(str, each.values())) for each in rows)]
    Path(folder, "graphs.csv").write_text("\n".join(lines))
    edges = "".join(f"{k},{end},{end + 1}\n" for k in numbers for end in range(k + 1))
    Path(folder, "edges.csv").write_text("graph_id,src_id,dst_id\n" + edges)
    return folder


@pytest.mark.parametrize("few", [[3], [0, 5], [1, 2, 4]], ids=["one graph", "only gaps", "few names"])
def test_eval_reads_a_few_rows_by_the_run_s_columns(few):
    def row(k):
        gaps = {"dose": k / 4 if k % 5 else "", "late": k / 8 if k in range(1, 5) else ""}
        return {**gaps, "feat": f"[{k} 1]", "kind": "uv"[k % 2], "who": f"p{k}", "y": k + 0.5}

    run = train(gnnkit.generate("tables", source=write_graphs("all", range(20), row), target="y"))
    errors = np.array(column(gnnkit.predict(run, "all")))[few] - np.add(few, 0.5)
    scored = gnnkit.evaluate(run, source=write_graphs("few", few, row))
    assert scored[0].value == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)


@pytest.mark.parametrize("marks", [(0, 1), ("No", "Yes")])
@pytest.mark.parametrize("few", [[0, 3], [1, 2, 4], [5]])
def test_eval_takes_one_hot_rows_that_lack_a_class(marks, few, caplog):
    def row(k):
        return {name: marks[k % 3 == at] for at, name in enumerate("abc")}

    run = train(gnnkit.generate("tables", source=write_graphs("all", range(20), row), target=list("abc")))
    predicted = column(gnnkit.predict(run, "all"))
    right = np.mean([predicted[k] == "abc"[k % 3] for k in few])
    assert gnnkit.evaluate(run, source=write_graphs("few", few, row))[0].value == pytest.approx(100 * right)
    assert "no model can be trained" not in caplog.text


def test_eval_keeps_labels_apart_that_happen_to_be_one_hot():
    def row(k):
        return {"a": k % 2, "b": k // 2 % 2}

    source, settings = write_graphs("all", range(20), row), {"metric": "accuracy"}
    run = train(gnnkit.generate("tables", source=source, target=["a", "b"], settings=settings))
    rows = gnnkit.predict(run, "all").rows
    right = np.mean([rows[k][f"prediction_{name}"] == str(row(k)[name]) for k in (1, 2) for name in "ab"])
    assert gnnkit.evaluate(run, source=write_graphs("few", [1, 2], row))[0].value == pytest.approx(
        100 * right
    )


def test_eval_names_only_the_run_s_positive_class(caplog):
    def row(k):
        return {"y": "genuine" if k % 4 else "fraud"}

    source, settings = write_graphs("all", range(20), row), {"metric": "f1", "positive": "fraud"}
    run = train(gnnkit.generate("tables", source=source, target="y", settings=settings))
    for few in ([0, 1, 4], [1, 2]):
        caplog.clear()
        with caplog.at_level("INFO", "gnnkit"):
            assert gnnkit.evaluate(run, source=write_graphs(str(few), few, row))[0].positive == "fraud"
        assert "read as the classes" in caplog.text and "positive class" not in caplog.text


def test_eval_adds_reverse_edges_as_the_run_s_undirected_file_did():
    graph = nx.gnm_random_graph(20, 30, seed=0)
    nx.set_node_attributes(graph, {k: {"size": k / 4, "pay": k % 4 + 0.5} for k in graph})
    nx.write_graphml(graph, "g.graphml")
    nx.write_edgelist(graph, "g.txt", data=False)
    Path("people.csv").write_text("id,size,pay\n" + "".join(f"{k},{k / 4},{k % 4 + 0.5}\n" for k in graph))
    run = train(gnnkit.generate("graphml", source="g.graphml", target="pay"))
    from_tables = gnnkit.evaluate(run, edges="g.txt", nodes="people.csv")
    assert from_tables[0].value == pytest.approx(gnnkit.evaluate(run, source="g.graphml")[0].value)


def test_eval_matches_the_categories_of_another_export_by_name():
    def row(k):
        return {"kind": "uvw"[k % 3], "y": k + 0.5}

    for name, numbers in (("all", range(20)), ("few", [1, 2, 4])):
        dataset = gnnkit.generate("tables", source=write_graphs(name, numbers, row), target="y")
        gnnkit.export(dataset, format="pyg", out=f"{name}.pt")
    run = train(gnnkit.generate("pyg", source="all.pt"))
    errors = np.array(column(gnnkit.predict(run, "all.pt")))[[1, 2, 4]] - [1.5, 2.5, 4.5]
    expected = np.sqrt(np.mean(errors**2))
    assert gnnkit.evaluate(run, source="few.pt")[0].value == pytest.approx(expected, rel=1e-5)
