import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import gnnkit
from gnnkit.core.errors import GnnkitError, InputError
from gnnkit.datasets.generation.generate import generate
from gnnkit.datasets.tsp.graphs import tour_graph
from gnnkit.datasets.tsp.source import random_instance
from gnnkit.tsp import Instance, Solution
from tests.tsp.oracles import held_karp, length_of

TINY = {"min_nodes": 10, "max_nodes": 11}
CROSSED = "0 0 1 1 1 0 0 1 output 1 2 3 4 1 \n"
MATRIX = "DIMENSION: 3\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: FULL_MATRIX\nEDGE_WEIGHT_SECTION\n"


def tsp(name="tsp", **options):
    return generate(name, **{"workers": 1, **options})


def graphs(dataset):
    return [dataset.graph(index) for index in range(len(dataset))]


def line_of(points):
    return " ".join(map(str, [*np.ravel(points), "output", *range(1, len(points) + 1), 1])) + " \n"


def lines_of_sizes(*sizes):
    return "".join(line_of(np.random.default_rng(n).random((n, 2))) for n in sizes)


def written(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


def test_the_recipe():
    dataset = tsp(n=6, solver="builtin", settings={"min_nodes": 30, "max_nodes": 90})
    assert (len(dataset), dataset.schema.metric, dataset.notes) == (8, "f1", [])
    assert dataset.manifest.provenance.details["solver"] == "builtin"
    assert dataset.manifest.provenance.details["proven_tours"] == 8
    for graph in graphs(dataset):
        points, tour = graph.node["x"], graph.graph["tour"].tolist()
        distances, nearest = cdist(points, points), KDTree(points).query(points, 26)[1][:, 1:]
        pairs = list(zip(graph.src.tolist(), graph.dst.tolist(), strict=True))
        assert sorted(pairs) == sorted((city, other) for city, row in enumerate(nearest) for other in row)
        np.testing.assert_allclose(graph.edge["x"][:, 0], distances[graph.src, graph.dst], rtol=1e-6)
        steps = [{a, b} for a, b in zip(tour, tour[1:] + tour[:1], strict=True)]
        assert graph.edge["y"].tolist() == [set(pair) in steps for pair in pairs]
        assert graph.graph["tour_length"] == pytest.approx(length_of(tour, distances), rel=1e-12)
        assert (graph.graph["proven"], graph.graph["gap"]) == (True, 0)


def test_sizes_include_both_ends():
    rng = np.random.default_rng(0)
    assert {len(random_instance(rng, 3, 6)) for _ in range(100)} == {3, 4, 5, 6}


def test_tied_neighbours_go_to_the_lower_number():
    points = np.indices((18, 18)).reshape(2, -1).T
    graph = tour_graph(Instance.from_points(points), Solution(np.arange(324), 0, True, 0), 25)
    expected = np.argsort(cdist(points, points), axis=1, kind="stable")[:, 1:26]
    assert np.array_equal(np.sort(graph.dst.reshape(-1, 25)), np.sort(expected))


def test_one_to_four_cities():
    dataset = tsp(n=20, settings={"min_nodes": 1, "max_nodes": 4})
    assert set(dataset.node_counts) == {1, 2, 3, 4}
    assert dataset.manifest.provenance.details["tour_edge_coverage"] == 1
    for graph in graphs(dataset):
        assert len(graph.src) == graph.num_nodes * (graph.num_nodes - 1)
        assert graph.graph["tour_length"] == pytest.approx(held_karp(cdist(*[graph.node["x"]] * 2)))


def test_solvers_and_workers_give_one_content_id_in_a_read_only_folder(stand_in_concorde, monkeypatch):
    stand_in_concorde()
    here = Path("read-only").absolute()
    here.mkdir(0o555)
    monkeypatch.chdir(here)
    ours, theirs = tsp(n=4, settings=TINY), tsp(n=4, solver="concorde", workers=2, alias="b", settings=TINY)
    assert ours.manifest.provenance.details["solver"] == "builtin"
    assert theirs.manifest.provenance.details["solver"] == "concorde"
    assert ours.content_id == theirs.content_id
    assert not list(here.iterdir())


def test_a_failed_solve_is_retried_or_reported_but_never_replaced(stand_in_concorde, tmp_path):
    stand_in_concorde()
    expected = tsp(n=4, solver="concorde", alias="expected", settings=TINY)
    size, calls = expected.node_counts[0], tmp_path / "calls"
    stand_in_concorde(f"if len(tour) == {size}: sys.exit('crashed')")
    with pytest.raises(GnnkitError, match=r"graph 0 failed 3 times: Concorde failed.*crashed"):
        tsp(n=4, solver="concorde", settings=TINY)

    stand_in_concorde(f"log = open({str(calls)!r}, 'a'); log.write('x'); log.flush(); assert log.tell() > 1")
    assert tsp(n=4, solver="concorde", settings=TINY).content_id == expected.content_id
    assert len(calls.read_text()) == 1 + sum(expected.node_counts == size) < len(expected)


def test_unproven_tours_are_marked_with_their_gap():
    dataset = tsp(n=1, settings={"min_nodes": 80, "max_nodes": 90, "max_lp_solves": 2})
    gaps = [float(graph.graph["gap"]) for graph in graphs(dataset) if not graph.graph["proven"]]
    assert len(gaps) == 3 and min(gaps) > 0
    assert "3 of 3 tours are unproven" in dataset.notes[0]
    assert f"at most {100 * max(gaps):.3g}%" in dataset.notes[0]


def test_info_and_every_report_give_the_gap_of_unproven_tours(cli):
    dataset = tsp(n=1, settings={"min_nodes": 30, "max_nodes": 30, "max_lp_solves": 0})
    largest = f"{100 * dataset.read().graph['gap'].max():.3g}"
    gnnkit.train("mlp", dataset, epochs=1, cpu=True, backend="torch", settings={"model.width": 4})
    forms = ("table", "json", "csv", "markdown", "latex", "html")
    printed = {form: cli("report", "runs", "--format", form).stdout for form in forms}
    for command, output in {**printed, "info": cli("info", "tsp").stderr}.items():
        text = " ".join(output.replace("\\", "").split())
        assert "3 of 3 tours are unproven" in text and f"at most {largest}%" in text, command


def test_tour_edges_outside_the_graph_are_reported_and_not_added():
    points = np.random.default_rng(0).random((52, 2)) + np.repeat([0, 100], 26)[:, None]
    dataset = tsp(
        source=written("far.txt", line_of(points)), solver="builtin", settings={"solve_again": True}
    )
    graph = dataset.graph(0)
    assert (len(graph.src), graph.edge["y"].sum()) == (52 * 25, 2 * 50)
    assert dataset.manifest.provenance.details["tour_edge_coverage"] == 50 / 52
    assert "lack 2 of 52 tour edges" in dataset.notes[0]


def test_labels_are_kept_unless_told_to_solve_again():
    kept = tsp(source=written("square.txt", CROSSED))
    assert kept.graph(0).graph["tour"].tolist() == [0, 1, 2, 3]
    assert kept.graph(0).graph["tour_length"] == pytest.approx(2 + 2 * 2**0.5)
    assert not kept.graph(0).graph["proven"]
    assert "own labels" in kept.notes[0]
    solved = tsp(source="square.txt", settings={"solve_again": True}).graph(0).graph
    assert (solved["tour"].tolist(), solved["tour_length"], solved["proven"]) == ([0, 2, 1, 3], 4, True)


def test_a_folder_is_read_in_name_order_and_each_metric_is_its_own():
    written("mine/b.tsp", "DIMENSION: 2\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 2.5 0\n")
    written("mine/a.tsp", MATRIX + "0 3 4 3 0 5 4 5 0")
    written("mine/a.opt.tour", "TYPE: TOUR")
    written("mine/README.txt", "Mine.")
    Path("mine/c.txt.gz").write_bytes(gzip.compress(CROSSED.encode()))
    dataset = tsp(source="mine")
    assert [round(float(graph.graph["tour_length"])) for graph in graphs(dataset)] == [12, 6, 5]
    assert dataset.graph(1).edge["x"].tolist() == [[3], [3]]
    assert "Left unread: README.txt, a.opt.tour." in dataset.manifest.changes
    assert not dataset.standard


def test_unnamed_files_get_a_seeded_split_and_n_caps_them():
    source = written("many.txt", lines_of_sizes(*range(3, 33)))
    first, second = tsp(source=source), tsp(source=source, seed=1)
    assert first.node_counts.tolist() == list(range(3, 33))
    assert [len(first.split()[part]) for part in ("train", "val", "test")] == [24, 3, 3]
    assert first.split().test.tolist() != second.split().test.tolist()
    capped = tsp(source=source, n=5)
    assert (len(capped), len(capped.split().train)) == (7, 5)


def test_the_official_archive(tmp_path):
    with zipfile.ZipFile("TSP.zip", "w") as archive:
        for part, sizes in {"test": (9, 10), "train": (3, 4, 5), "val": (7, 8)}.items():
            archive.writestr(f"TSP/tsp50-500_{part}.txt", lines_of_sizes(*sizes))

    def sizes_by_part(**options):
        dataset = tsp("tsp-official", source="TSP.zip", **options)
        return [dataset.node_counts[dataset.split()[part]].tolist() for part in ("train", "val", "test")]

    assert sizes_by_part() == [[3, 4, 5], [7, 8], [9, 10]]
    assert sizes_by_part(n=2) == [[3, 4], [7], [9]]
    assert sizes_by_part(settings={"swap_val_test": True}) == [[3, 4, 5], [9, 10], [7, 8]]
    with pytest.raises(InputError, match="frozen"):
        sizes_by_part(settings={"solve_again": True})


def test_published_labels_import_with_their_published_mean(real_data):
    dataset = tsp(source=real_data / "tsp_concorde/tsp200_concorde_first32.txt.gz")
    assert dataset.read().graph["tour_length"].mean() == pytest.approx(10.7703, abs=5e-5)
    assert dataset.edge_counts.tolist() == [25 * 200] * 32


def test_the_command(cli, no_concorde):
    result = cli(
        "generate", "tsp", "--n", 2, "--workers", 1, "--set", "min_nodes=4", "--set", "max_nodes=4", "--json"
    )
    summary = json.loads(result.stdout)
    assert (summary["graphs"]["total"], summary["mean_nodes"], summary["mean_edges"]) == (4, 4, 12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tsp --from asymmetric.tsp", "asymmetric.tsp, line 6: the matrix is asymmetric: d(1,2) = 3"),
        ("tsp --from nan.txt", "nan.txt, line 2: the coordinate 'nan' is not finite"),
        ("tsp --from bare.tsp", "bare.tsp, line 1: expected TSPLIB's keywords, or a whole instance"),
        ("tsp --from empty.txt", "empty.txt: the file is empty"),
        (
            "tsp --from large.txt --set solve_again=true",
            "line 1: 2001 cities are more than the limit of 2000",
        ),
        ("tsp --from large.txt --set max_graph_nodes=100", "over the limit of 100"),
        ("tsp --from parts", "other.txt: other files are named train, val or test"),
        ("tsp --from square.txt --solver builtin", "--solver has no effect"),
        ("tsp --from square.txt --set min_nodes=3", "min_nodes has no effect"),
        ("tsp --set solve_again=true", "solve_again has no effect"),
        ("tsp --set max_nodes=2001", "limit of 2000"),
        ("tsp --set max_nodes=20", "min_nodes (50) is above max_nodes (20)"),
        ("tsp --solver concorde", "Concorde was not found"),
        ("tsp-official --from square.txt", "tsp50-500_train.txt"),
    ],
)
def test_bad_input_is_status_2_with_the_cause(cli, no_concorde, arguments, message):
    written("asymmetric.tsp", MATRIX + "0 3 4\n7 0 5\n4 5 0")
    written("nan.txt", CROSSED + CROSSED.replace("0", "nan", 1))
    written("bare.tsp", "1 0 0\n2 3 4\n")
    written("empty.txt", "\n")
    written("large.txt", lines_of_sizes(2001))
    for name in ("square.txt", "parts/train.txt", "parts/test.txt", "parts/other.txt"):
        written(name, CROSSED)
    result = cli("generate", *arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
