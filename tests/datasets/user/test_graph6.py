from pathlib import Path

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.datasets.generation.generate import generate
from gnnkit.datasets.user.graph6 import read_graph6


@given(st.sampled_from([1, 2, 3, 4, 7, 13, 62, 63, 70]), st.floats(0, 1), st.integers(0, 99), st.booleans())
def test_it_reads_what_networkx_wrote(nodes, density, seed, header):
    graph = nx.gnp_random_graph(nodes, density, seed)
    nx.write_graph6(graph, "one.g6", header=header)
    (record,) = read_graph6("one.g6")
    assert record.num_nodes == nodes
    assert sorted(zip(record.src, record.dst, strict=True)) == sorted(graph.to_directed().edges)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("D?", "line 2: the line is too long or too short for 5 nodes"),
        ("D?{?", "line 2: the line is too long or too short for 5 nodes"),
        ("~?", "line 2: the line ends within the number of nodes"),
        ("D!{", "line 2, column 2: '!' is not a graph6 character"),
        (":Fa@x^", "line 2: this is sparse6"),
        ("?", "line 2: the graph has no nodes"),
        ("~~~~~~~~", "line 2: a graph has 68719476735 nodes, over the limit"),
    ],
)
def test_a_bad_line(line, message):
    Path("some.g6").write_text(f"D?{{\r\n{line}\r\n\r\n Bw \r\n", "utf-16")
    with pytest.raises(InputError, match=message):
        list(read_graph6("some.g6"))
    dataset = generate("graph6", source="some.g6", skip_invalid=True)
    assert (dataset.node_counts.tolist(), dataset.edge_counts.tolist()) == ([5, 3], [8, 6])


def test_the_strongly_regular_graphs(real_data):
    dataset = generate("graph6", source=real_data / "graph6/sr251256.g6")
    assert (len(dataset), set(dataset.node_counts), set(dataset.edge_counts)) == (15, {25}, {25 * 12})
