import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from matplotlib.collections import LineCollection, PathCollection

from gnnkit.cli.views.graph_plot import draw_graph
from gnnkit.data.columns import concatenate
from gnnkit.data.duplicates import orderless_keys
from gnnkit.data.records import GraphRecord, Split
from gnnkit.data.schema import Field, Schema
from gnnkit.data.splits import Counts
from gnnkit.data.statistics import measure
from gnnkit.datasets.generation.generate import generate
from gnnkit.datasets.images.image_graphs import superpixel_graph, superpixel_schema
from tests.data.builders import random_records, stored

CLASSED = Schema((Field("y", "graph", "target", "int64", vocabulary=(("[red]no", "$\\yes$", "c"),)),))


def from_networkx(graph, y=0):
    src, dst = np.array(list(graph.to_directed().edges), dtype=int).reshape(-1, 2).T
    return GraphRecord(len(graph), src, dst, graph={"y": y})


def test_figures_agree_with_numpy_across_shards(cli):
    records = random_records(20)
    stored(records)
    found = json.loads(cli("info", "made", "--json", "--verify").stdout)
    assert found["graphs"] == {"train": 16, "val": 2, "test": 2, "total": 20} and found["verified"]
    assert found["mean_edges"] == np.mean([len(record.src) for record in records])
    assert found["max_in_degree"] == max(np.bincount(record.dst).max(initial=0) for record in records)
    assert found["self_loops"] == sum((record.src == record.dst).sum() for record in records)
    edge, first, second = found["targets"]
    labels = np.concatenate([record.edge["y"] for record in records[:16]])
    assert edge["train"]["classes"] == {"0": (labels == 0).sum(), "1": (labels == 1).sum()}
    values = np.array([record.graph["y"][0] for record in records[:16]], dtype=float)
    assert [first["train"]["mean"], first["train"]["std"]] == pytest.approx([values.mean(), values.std()])
    assert (second["train"]["known"], second["train"]["missing"]) == (6, 10)
    assert "Target 'second' is missing for 13 of 20 graphs." in found["warnings"]
    assert "Target 'second' is constant in the training part: always -1." in found["warnings"]


def test_one_graph_has_its_fields_in_the_stored_order(cli):
    record = stored(random_records(10)).graph(9)
    found = json.loads(cli("info", "made", "--graph", 9, "--json").stdout)
    assert (found["num_nodes"], found["src"], found["part"]) == (
        record.num_nodes,
        record.src.tolist(),
        "test",
    )
    assert found["graph"]["tour"] == record.graph["tour"].tolist() and found["graph"]["proven"] is False
    assert "[bold]=1" in cli("info", "made", "--graph", 1).stdout
    beyond = cli("info", "made", "--graph", 10)
    assert beyond.exit_code == 2 and "from 0 to 9" in beyond.stderr


def test_a_one_way_edge_in_the_last_graph_is_reported(cli):
    records = [from_networkx(nx.path_graph(size), size % 3) for size in range(1, 11)]
    stored([*records, GraphRecord(2, np.array([0]), np.array([1]), graph={"y": 0})], CLASSED)
    text = cli("info", "made").stdout
    assert "1 edges in 1 graphs have no reverse" in text and "[red]no" in text


def test_graphs_shared_between_parts_are_warned_of():
    path, star, ring = nx.path_graph(5), nx.star_graph(4), nx.cycle_graph(5)
    renumbered = nx.relabel_nodes(star, {0: 3, 3: 0})
    records = [from_networkx(graph, y) for y, graph in enumerate([path, star, ring])]
    clean = [*records, from_networkx(nx.wheel_graph(5)), from_networkx(nx.complete_graph(5))]
    assert measure(stored(clean, CLASSED, [Counts(3, 1, 1).split()])).warnings == []
    leaky = [*records, from_networkx(ring, 0), from_networkx(renumbered)]
    identical, reordered = measure(stored(leaky, CLASSED, [Counts(3, 1, 1).split()])).warnings
    assert "1 of 1 validation graphs are identical to a training graph; the first is graph 3" in identical
    assert "1 of 1 test graphs look like a training graph in another node order" in reordered


def test_orderless_keys_class_graphs_as_the_networkx_hash_does():
    graphs = nx.graph_atlas_g()[1:209]
    keys = orderless_keys(concatenate(map(from_networkx, graphs), CLASSED), CLASSED).tolist()
    for graph in graphs:
        nx.set_node_attributes(graph, "", "start")
    hashes = [nx.weisfeiler_lehman_graph_hash(graph, node_attr="start", iterations=3) for graph in graphs]
    assert len(set(keys)) == len(set(hashes)) == len(set(zip(keys, hashes, strict=True)))


def test_notes_empty_parts_and_unseen_classes_are_warned_of(cli):
    records = [from_networkx(nx.path_graph(size + 2), size) for size in range(3)]
    stored(records, CLASSED, [Split(np.array([0, 1]), np.array([], int), np.array([2]))], notes=["Beware."])
    result = cli("info", "made")
    for warning in ("Beware.", "The validation part is empty.", "no training example, such as 'c'"):
        assert warning in result.stderr


def drawn(figure, kind):
    return [each for each in figure.axes[0].collections if isinstance(each, kind)]


def test_superpixels_are_drawn_in_place_and_in_colour():
    colours, positions = np.eye(3), np.array([[0.1, 0.2], [0.5, 0.9], [0.8, 0.3]])
    figure = draw_graph(superpixel_graph(colours, positions, 0), superpixel_schema(3, ["a"]), "")
    [dots] = drawn(figure, PathCollection)
    assert dots.get_offsets().tolist() == positions[:, ::-1].tolist() and figure.axes[0].yaxis_inverted()
    assert dots.get_facecolors()[:, :3].tolist() == colours.tolist()


def test_a_tour_is_drawn_over_its_points():
    points, none = np.array([[0, 0], [1, 1], [1, 0], [0, 1.0]]), np.array([], int)
    schema = Schema((Field("x", "node", "input", "float32", (2,)),))
    record = GraphRecord(4, none, none, {"x": points}, graph={"tour": np.array([0, 2, 1, 3])})
    steps = drawn(draw_graph(record, schema, ""), LineCollection)[-1].get_segments()
    assert [np.linalg.norm(end - start) for start, end in steps] == [1, 1, 1, 1]


def test_blocks_are_drawn_by_colour():
    dataset = generate("cluster", n=1)
    [dots] = drawn(draw_graph(dataset.graph(0), dataset.schema, ""), PathCollection)
    colours = list(map(tuple, dots.get_facecolors()))
    assert len(set(colours)) == len(set(zip(colours, dataset.graph(0).node["y"], strict=True))) == 6


def test_a_plot_is_written_whatever_the_names_in_it(cli):
    stored([from_networkx(nx.path_graph(size), 1) for size in (1, 2, 3)], CLASSED)
    assert cli("info", "made", "--graph", 0, "--plot", "new/one.png").exit_code == 0
    assert Path("new/one.png").read_bytes().startswith(b"\x89PNG")
    refused = cli("info", "made", "--plot", "one.txt")
    assert refused.exit_code == 2 and ".png" in refused.stderr


def test_no_name_can_act_on_the_terminal(cli):
    name = "a\x1b[2J"
    schema = Schema((Field(name, "graph", "target", "int64", (1,), ((name, "b"),), (name,)),))
    none = np.array([], int)
    stored([GraphRecord(1, none, none, graph={name: [0]})] * 3, schema, notes=[name])
    Path("mine.toml").write_text('[mine]\nsource = "sbm"\ndescription = "a\\u001b[2J"')
    for arguments in (
        ["info", "made"],
        ["info", "made", "--graph", 0],
        ["list", "datasets", "--catalog", "mine.toml"],
        ["report", name],
    ):
        done = cli(*arguments)
        assert "\x1b" not in done.stdout + done.stderr and r"a\x1b[2J" in done.stdout + done.stderr


def test_a_folder_that_holds_no_runs_does_not_hide_its_namesake(cli):
    for name in ("zinc", "gcn", "other"):
        Path(name).mkdir()
    assert "run `gnnkit generate zinc`" in cli("info", "zinc").stderr
    assert json.loads(cli("info", "gcn", "--json").stdout)["model"] == "gcn"
    assert "no runs here" in cli("info", "other").stderr


def test_running_out_of_memory_is_said_without_a_traceback(cli, monkeypatch):
    stored(random_records(3))
    monkeypatch.setattr("gnnkit.cli.views.dataset.measure", lambda dataset: np.empty(2**60, np.uint8))
    done = cli("info", "made")
    assert done.exit_code == 1 and "error: out of memory" in done.stderr
