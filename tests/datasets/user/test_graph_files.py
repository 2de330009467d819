from pathlib import Path

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.datasets.generation.generate import generate
from tests.datasets.user.samples import write_tables

WRITERS = {"graphml": nx.write_graphml, "gml": nx.write_gml, "gexf": nx.write_gexf}


def attributed(seed, directed=False):
    graph = nx.gnp_random_graph(6, 0.5, seed, directed)
    for node, values in graph.nodes(data=True):
        values.update(club="ab"[node % 2], size=node / 4)
    for a, b, values in graph.edges(data=True):
        values["weight"] = a + b / 8
    return nx.relabel_nodes(graph, "né{}".format)


@pytest.mark.parametrize("ending", WRITERS)
@settings(max_examples=3)
@given(st.integers(0, 1000), st.booleans())
def test_a_file_gives_the_dataset_of_its_tables(ending, seed, directed):
    graph = attributed(seed, directed)
    WRITERS[ending](graph, f"g.{ending}")
    nodes = "node_id,club,size\n" + "".join(f"{n},{v['club']},{v['size']}\n" for n, v in graph.nodes.items())
    edges = "src_id,dst_id,weight\n" + "".join(f"{a},{b},{w}\n" for a, b, w in graph.edges(data="weight"))
    tables = write_tables(nodes=nodes, edges=edges, graphs=None)
    expected = generate("tables", source=tables, target="club", settings={"directed": directed})
    read = generate("graphml", source=f"g.{ending}", target="club")
    assert read.content_id == expected.content_id and read.manifest.edges == graph.to_directed().size()


def test_tables_reads_a_graph_file_too_in_any_letter_case():
    for each in (graph := attributed(0)).nodes.values():
        each["age"] = 1 - each["size"]
    nx.write_graphml(graph, "lower.graphml")
    Path("UPPER.XML").write_bytes(Path("lower.graphml").read_bytes().replace(b'"size"', b'"Size"'))
    expected = generate("graphml", source="lower.graphml", target="club").content_id
    assert generate("tables", source="UPPER.XML", target="club").content_id == expected


def test_a_folder_has_a_graph_a_file_each_with_its_own_direction():
    Path("all").mkdir()
    graphs = [attributed(k, directed=k == 1) for k in range(3)]
    for k, graph in enumerate(graphs):
        graph.graph["energy"] = k + 0.5
        nx.write_graphml(graph, f"all/g{k}.graphml")
    Path("all/torn.gml").write_text("graph [ node [")
    with pytest.raises(InputError, match=r"torn\.gml: it cannot be read as GML"):
        generate("graphml", source="all", target="energy")
    dataset = generate("tables", source="all", target="energy", skip_invalid=True)
    assert dataset.read().graph["y"].tolist() == [0.5, 1.5, 2.5]
    assert dataset.edge_counts.tolist() == [graph.to_directed().size() for graph in graphs]


def graphml(body):
    key = '<key id="s" for="node" attr.name="size" attr.type="string"><default>7</default></key>'
    Path("g.xml").write_text(
        f'<?xml version="1.0"?><graphml>{key}<graph edgedefault="directed">{body}</graph></graphml>'
    )
    return generate("graphml", source="g.xml")


def test_defaults_and_parallel_edges_are_kept():
    edge = '<edge source="a" target="b"/>'
    graph = graphml(f'<node id="a"/><node id="b"><data key="s">2</data></node>{edge}{edge}').graph(0)
    assert (graph.node["x"].tolist(), graph.src.tolist()) == ([[7], [2]], [0, 0])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('<node id="a"/><edge source="a" target="b"/>', "the node 'b', which is not declared"),
        ('<node id="a"/><node id="a"/>', "only 1 of its 2 nodes"),
        ('<node id="a"><graph><node id="b"/></graph></node>', "nested"),
        (
            '<node id="a"/><node id="b"><data key="s">big</data></node>',
            "node 'b', attribute 'size': 'big' is not",
        ),
        ("<node", r"g\.xml: it cannot be read as GraphML: .*line 1"),
    ],
)
def test_nothing_is_lost_in_silence(body, message):
    with pytest.raises(InputError, match=message):
        graphml(body)
