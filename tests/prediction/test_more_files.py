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
