import json
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.data.columns import concatenate
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Schema
from gnnkit.datasets.user.graph6 import read_graph6
from gnnkit.diagnostics.wl.refinement import refine, structural_tags
from gnnkit.diagnostics.wl.subject import relabelled
from gnnkit.diagnostics.wl.untrained_network import group_within, separate
from gnnkit.diagnostics.wl.wl import wl
from tests.data.builders import stored
from tests.graphs import awkward_batch
from tests.models.classic_helpers import batch_of, columns_of, overlap_by_sets
from tests.models.toys import BONDS, TYPES

NO_FIELDS = Schema(())
HEXAGON, TRIANGLES = nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))


def plain_classes(graphs):
    return refine(graphs, np.zeros(graphs.node_offsets[-1], int), np.zeros(len(graphs.src), int))[0]


def refines(finer, coarser):
    """Whatever shares a class of `finer` shares one of `coarser`."""
    return len(set(zip(finer, coarser, strict=True))) == len(set(finer))


def pairs_in(classes):
    return sum(size * (size - 1) // 2 for size in np.bincount(classes))


@pytest.fixture(scope="module")
def atlas():
    """All 208 graphs of up to 6 nodes."""
    return nx.graph_atlas_g()[1:209]


@pytest.fixture
def twins(tmp_path):
    path = tmp_path / "[twins].g6"
    path.write_bytes(
        b"".join(nx.to_graph6_bytes(each, header=False) for each in (HEXAGON, TRIANGLES, HEXAGON))
    )
    return path


@pytest.mark.filterwarnings("ignore:The hashes produced")
def test_refinement_parts_graphs_as_networkx_does(atlas):
    hashes = [nx.weisfeiler_lehman_graph_hash(graph, iterations=6) for graph in atlas]
    classes = plain_classes(columns_of(batch_of(atlas)))
    assert refines(classes, hashes) and refines(hashes, classes)
    assert pairs_in(classes) > 0


def test_refinement_goes_on_while_only_nodes_are_parted():
    """The counts first differ when a node of the 10-path sees both its ends, the farther 5 steps away."""
    pairs = [nx.disjoint_union(nx.path_graph(a), nx.path_graph(b)) for a, b in ((12, 12), (10, 14))]
    classes, rounds = refine(columns_of(batch_of(pairs)), np.zeros(48, int), np.zeros(88, int))
    assert (len(set(classes)), rounds) == (2, 6)


@given(st.integers(0, 999), st.sampled_from(["omega", "p"]), st.integers(0, 3))
def test_tags_are_equal_where_the_fractions_are(seed, weights, lambda_):
    g = awkward_batch(seed)
    exact = np.array([Fraction(m * n**lambda_, n * (n - 1)) for n, m in overlap_by_sets(g)])
    if weights == "p":
        exact = [
            each / exact[g.dst.numpy() == node].sum()
            for each, node in zip(exact, g.dst.tolist(), strict=True)
        ]
    tags = structural_tags(columns_of(g), weights, lambda_)
    assert refines(tags, exact) and refines(exact, tags)


@given(st.integers(0, 999))
def test_a_relabelled_graph_is_isomorphic_and_sorted(seed):
    before = columns_of(awkward_batch(seed, graphs=2))
    after = relabelled(before, np.random.default_rng(seed))
    for start, stop in zip(before.edge_offsets, before.edge_offsets[1:], strict=False):
        old, new = (
            [*zip(each.dst[start:stop], each.src[start:stop], strict=True)] for each in (before, after)
        )
        assert nx.is_isomorphic(nx.MultiDiGraph(old), nx.MultiDiGraph(new))
        assert new == sorted(new)


def test_only_a_gap_beyond_the_tolerance_parts_rows():
    points = np.array([[0, 5], [0.9, 5], [0.4, 9], [3, 5]])
    assert group_within(points, 1.0).tolist() == [0, 0, 1, 2]


def test_gin_is_bounded_by_refinement_and_graphsnn_is_not(atlas):
    graphs = columns_of(batch_of(atlas))
    exact = plain_classes(graphs)
    gin, graphsnn = (
        separate(name, "atlas", graphs, NO_FIELDS, 0, {}).classes for name in ("gin", "graphsnn")
    )
    assert refines(exact, gin) and refines(gin, exact)
    assert not refines(exact, graphsnn)


def test_a_model_that_depends_on_node_order_is_refused(atlas):
    settings = {"model.aggregator": "lstm", "model.width": 8}
    with pytest.raises(InputError, match="relabelled copies"):
        separate("graphsage", "atlas", columns_of(batch_of(atlas)), NO_FIELDS, 0, settings)


@pytest.mark.parametrize(
    ("file", "weights", "classes", "pairs"),
    [
        ("graph8c", None, 10_897, 312),
        ("graph8c", "omega", 11_109, 8),
        ("graph8c", "p", 11_108, 9),
        ("sr251256", None, 1, 105),
        ("sr251256", "omega", 15, 0),
        ("sr251256", "p", 15, 0),
    ],
)
def test_the_known_counts(real_data, file, weights, classes, pairs):
    result = wl(real_data / "graph6" / f"{file}.g6", weights=weights)
    assert (result.classes, result.undistinguished_pairs) == (classes, pairs)


def test_models_on_all_connected_graphs_of_eight_nodes(real_data):
    graphs = concatenate(read_graph6(real_data / "graph6" / "graph8c.g6"), NO_FIELDS)
    exact = plain_classes(graphs)
    gin, graphsnn = (
        separate(name, "graph8c", graphs, NO_FIELDS, 0, {}).classes for name in ("gin", "graphsnn")
    )
    assert refines(exact, gin)
    assert pairs_in(gin) - pairs_in(exact) < 1e-6 * len(graphs) * (len(graphs) - 1) / 2
    assert pairs_in(graphsnn) == 39


@pytest.mark.parametrize(
    ("options", "pairs"), [([], 3), (["--weights", "Omega"], 1), (["--model", "gin"], 3)]
)
def test_the_command_prints_one_json_document(cli, twins, options, pairs):
    printed = json.loads(cli("wl", twins, "--json", *options).stdout)
    assert (printed["graphs"], printed["classes"], printed["undistinguished_pairs"]) == (
        3,
        1 + (pairs == 1),
        pairs,
    )


def test_the_command_keeps_a_name_as_text(cli, twins):
    printed = cli("wl", twins).stdout
    assert "[twins].g6" in printed and "3 of 3" in printed


@pytest.mark.parametrize(("inputs", "classes"), [("none", 1), ("nodes", 2), ("all", 3)])
def test_a_dataset_counts_the_inputs_asked_for(inputs, classes):
    ends = np.array([0, 1]), np.array([1, 0])
    kinds = [([0, 1], 0), ([1, 0], 0), ([1, 1], 0), ([1, 1], 2)] * 3
    records = [GraphRecord(2, *ends, {"x": np.array(x)}, {"x": np.full(2, bond)}) for x, bond in kinds]
    stored(records, Schema((TYPES, BONDS)), name="pairs")
    assert wl("pairs", inputs=inputs).classes == classes
    assert wl("pairs", inputs=inputs, model="mpnn").classes == classes


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "gin", "--weights", "p"], "not both"),
        (["--weights", "omeg"], "Did you mean 'omega'"),
        (["--lambda", "2"], "goes with --weights"),
        (["--seed", "2"], "go with --model"),
        (["--model", "gin", "--set", "model.layers=4"], "at least 5"),
        (["--model", "gin", "--set", "optim.lr=0.1"], "trains nothing"),
        (["--model", "wl-kernel"], "no untrained form"),
        (["--model", "deepwalk"], "no untrained form"),
    ],
)
def test_misuse_is_explained(cli, twins, options, cause):
    result = cli("wl", twins, *options)
    assert result.exit_code == 2 and cause in result.stderr


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "bad.g6"), ("", "bad.g6"), ("A_\nA!\n", "bad.g6, line 2")]
)
def test_a_bad_file_is_named(cli, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.g6").write_text(content)
    result = cli("wl", "bad.g6")
    assert result.exit_code == 2 and cause in result.stderr
