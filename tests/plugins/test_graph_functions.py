"""Users' encodings and rewirings."""

import json
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

import gnnkit
from gnnkit.batching.parts import Parts
from gnnkit.core.calls import Call
from gnnkit.core.errors import InputError
from gnnkit.data.columns import concatenate, record_at
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field, Schema
from gnnkit.experiment.plan import plan_runs
from gnnkit.plugins.shelf import Shelf
from gnnkit.preprocessing import stored_step
from gnnkit.preprocessing.pipeline import Pipeline
from tests.data.builders import as_networkx, graphs_of, plain, random_records, stored
from tests.molecules import molecules
from tests.plugins.writing import QUICK, flags, write

EXAMPLES = Path(__file__).parents[2] / "examples"
HEAT, TWO_HOP = f"{EXAMPLES}/encoding.py:heat:3", f"{EXAMPLES}/rewiring.py:two_hop"

METHOD = """\
import os
import numpy as np

def noisy(g, k):
    with open("calls", "a") as calls:
        print(os.getpid(), file=calls)
    return np.random.rand(g.num_nodes, k) + g.node["x"][:, None]

def loops(g):
    return np.r_[g.src, :g.num_nodes], np.r_[g.dst, :g.num_nodes]
"""
BOTH = {"data.features": "walk:2,my.py:noisy:2", "data.transform": "my.py:loops"}


def parts_of(dataset, settings, model="gcn"):
    shelf = Shelf()
    spec = plan_runs(model, dataset, settings=settings, shelf=shelf)[0]
    return Parts(dataset, spec, torch.device("cpu"), plugins=shelf.plugins)


def seen(dataset, settings):
    parts = parts_of(dataset, settings)
    graphs = parts.preprocessed.read(None)
    return [record_at(graphs, k, parts.schema) for k in range(len(graphs))]


def edges(graph):
    return list(zip(graph.src.tolist(), graph.dst.tolist(), strict=True))


def callers():
    return Path("calls").read_text().split()


def test_the_examples_give_the_heat_kernel_and_the_graphs_square():
    dataset = molecules()
    made = seen(dataset, {"data.features": f"{HEAT},degree", "data.transform": TWO_HOP})
    for before, after in zip(graphs_of(dataset), made, strict=True):
        graph = as_networkx(before)
        laplacian = nx.laplacian_matrix(graph).toarray()
        expected = np.stack([expm(-time * laplacian).diagonal() for time in (1, 2, 3)], 1)
        np.testing.assert_allclose(after.node["heat"], expected, rtol=1e-5)
        assert after.node["degree"].ravel().tolist() == laplacian.diagonal().tolist()
        assert sorted(edges(after)) == sorted(nx.power(graph, 2).to_directed().edges)
        bonds = dict(zip(edges(before), before.edge["x"].tolist(), strict=True))
        new_type = len(dataset.schema.at("edge", "input")[0].vocabulary[0])
        assert after.edge["x"].tolist() == [bonds.get(edge, new_type) for edge in edges(after)]
        assert after.edge["added"].tolist() == [edge not in bonds for edge in edges(after)]
        assert after.graph["y"] == before.graph["y"]


def test_a_rewiring_keeps_each_old_edges_values_through_drops_and_copies():
    write("my.py", "def given(g):\n    return g.graph['wanted'].T")
    schema = Schema(
        (Field("w", "edge", "input", "float32"), Field("wanted", "graph", "input", "int64", (6, 2)))
    )
    shelf = Shelf()
    spec = plan_runs("gcn", molecules(train=4), settings={"data.transform": "my.py:given"}, shelf=shelf)[0]
    pipeline = Pipeline(schema, spec.settings, shelf.plugins)
    pairs = st.tuples(st.integers(0, 2), st.integers(0, 2))

    @given(st.lists(st.tuples(st.lists(pairs, max_size=8), st.tuples(*[pairs] * 6)), min_size=1, max_size=3))
    def holds(cases):
        records = [
            GraphRecord(
                3,
                *np.array(old, int).reshape(-1, 2).T,
                edge={"w": np.arange(1, len(old) + 1, dtype=np.float32)},
                graph={"wanted": np.array(new)},
            )
            for old, new in cases
        ]
        graphs = pipeline(concatenate(records, schema))
        for k, (old, new) in enumerate(cases):
            after = record_at(graphs, k, pipeline.schema)
            assert edges(after) == sorted(new, key=lambda edge: edge[::-1])
            kept = [int(w) - 1 for w in after.edge["w"] if w]
            assert [old[at] for at in kept] == [
                e for e, w in zip(edges(after), after.edge["w"], strict=True) if w
            ]
            assert len(set(kept)) == (Counter(old) & Counter(new)).total()
            assert np.array_equal(after.edge["added"], after.edge["w"] == 0)

    holds()


def test_a_function_sees_the_inputs_alone_and_cannot_change_them():
    write(
        "my.py",
        """\
        def spy(g):
            assert (set(g.node), set(g.edge), set(g.graph)) == ({"x"}, {"x"}, set())
            assert g.node["x"].base is None
            g.node["x"][:] = g.src[:] = 0
            return [1] * g.num_nodes
        """,
    )
    dataset = stored(random_records(10))
    for before, after in zip(graphs_of(dataset), seen(dataset, {"data.features": "my.py:spy"}), strict=True):
        assert plain(after)[:2] == plain(before)[:2] and np.array_equal(after.node["x"], before.node["x"])


def test_it_is_computed_once_until_its_source_its_arguments_or_its_file_change():
    dataset, settings = molecules(train=8), {"data.features": "my.py:noisy:2"}
    write("my.py", METHOD)
    first = list(map(plain, seen(dataset, settings)))
    assert list(map(plain, seen(dataset, {"data.features": " ./my.py : noisy : 2"}))) == first
    assert len(callers()) == 24
    piece = min((dataset.path / "features").glob("noisy-*/*.h5"))
    piece.write_bytes(piece.read_bytes()[1:])
    assert list(map(plain, seen(dataset, settings))) == first
    assert len(callers()) == 24 + 8
    assert seen(dataset, {"data.features": "my.py:noisy:3"})[0].node["noisy"].shape[1] == 3
    write("my.py", METHOD.replace("return np.random", "return -100 + np.random"))
    assert all(graph.node["noisy"].max() < 0 for graph in seen(dataset, settings))


def test_workers_give_the_same_values(monkeypatch):
    write("my.py", METHOD)
    alone = list(map(plain, seen(molecules("one", train=8), BOTH)))
    monkeypatch.setattr(stored_step, "_workers_pay", lambda seconds, left: len(seconds) == 1)
    monkeypatch.setattr(stored_step, "available_cores", lambda: 1)
    monkeypatch.setenv("GNNKIT_DATA", "elsewhere")
    assert list(map(plain, seen(molecules("two", train=8), BOTH))) == alone
    assert len(set(callers())) == 2


def test_eval_and_predict_apply_them_again_but_only_when_named(cli):
    write("my.py", METHOD)
    dataset, settings = molecules(train=16), QUICK | BOTH
    (run,) = gnnkit.train("gatedgcn-e", dataset, settings=settings)
    assert list(run.result.preprocessing) == ["my.py:noisy:2", "my.py:loops"]
    gnnkit.train("mlp", dataset, settings=QUICK)
    assert [len(table.rows) for table in gnnkit.report("runs").tables] == [2]
    seconds = run.result.preprocessing["my.py:noisy:2"]
    assert seconds > 0 and f"my.py:noisy:2 took {seconds:.2f} s" in " ".join(cli("report").stdout.split())
    for command in (["eval", run.path], ["predict", run.path, "--from", "molecules"]):
        refused = cli(*command)
        assert refused.exit_code == 2 and "--model my.py:" in refused.stderr
    assert gnnkit.evaluate(run.path, model="my.py")[0].value == pytest.approx(run.result.test)
    gnnkit.predict(run.path, dataset, "out.csv", split="test", with_targets=True, model="my.py")
    rows = np.genfromtxt("out.csv", delimiter=",", names=True)
    assert np.abs(rows["prediction"] - rows["target"]).mean() == pytest.approx(run.result.test, abs=1e-4)
    (streamed,) = gnnkit.train(
        "gatedgcn-e", dataset, settings=settings | {"data.max_memory": 1}, runs_dir="other"
    )
    assert streamed.result.weights_id == run.result.weights_id
    assert {path.suffix for path in run.path.rglob("*.*")} <= {".json", ".safetensors", ".txt", ""}

    tuned = cli("train", "--model=gatedgcn-e", "--dataset=molecules", "--init-from", run.path, "--epochs=1")
    assert tuned.exit_code == 2 and "name that again" in tuned.stderr
    write("my.py", METHOD.replace("rand(", "randn("))
    assert sum(each["stale"] for each in json.loads(cli("list", "runs", "--json").stdout)["runs"]) == 1
    assert "stale" in cli("eval", run.path, "--model=my.py").stderr
    assert plan_runs("gatedgcn-e", dataset, settings=settings)[0].run_id != run.result.run_id


def test_pygs_transforms_are_encodings_and_rewirings():
    pytest.importorskip("torch_geometric")
    dataset, transforms = molecules(train=4), "torch_geometric.transforms"
    settings = {
        "data.features": f"walk:3,{transforms}:AddRandomWalkPE:3",
        "data.transform": f"{transforms}:TwoHop",
    }
    for ours, theirs in zip(seen(dataset, {"data.transform": TWO_HOP}), seen(dataset, settings), strict=True):
        assert edges(ours) == edges(theirs)
        np.testing.assert_allclose(theirs.node["AddRandomWalkPE"], theirs.node["walk"], atol=1e-6)
    with pytest.raises(InputError, match="changed the node count"):
        seen(dataset, {"data.transform": f"{transforms}:VirtualNode"})


@pytest.mark.parametrize(
    ("setting", "returned", "line", "cause"),
    [
        ("features", "np.ones((g.num_nodes + 1, 2))", 2, "must return a row for each node"),
        ("features", "np.eye(g.num_nodes)", 2, "pad small graphs"),
        ("features", "np.full(g.num_nodes, np.nan if g.num_nodes == 1 else 0)", 2, "returned nan for node 0"),
        ("features", "np.full(g.num_nodes, 1e300)", 2, "not a finite float32"),
        ("features", "np.full(g.num_nodes, 1j)", 2, "not complex128 values"),
        ("features", "None", 2, "not None"),
        ("features", "g.graph['y']", 3, "KeyError: 'y'"),
        ("features", "exit(0)", 3, "SystemExit"),
        ("features", "1 +", 3, "SyntaxError"),
        ("transform", "[0], [g.num_nodes]", 2, "cannot change the node count"),
        ("transform", "[-1], [0]", 2, "an edge at node -1"),
        ("transform", "[0, 0], [0]", 2, "of one shape"),
        ("transform", "[np.nan], [0]", 2, "whole node numbers, not nan"),
        ("transform", "g", 2, "must return (src, dst)"),
        ("transform", "1 / 0", 3, "ZeroDivisionError"),
    ],
)
def test_a_slip_shows_its_line_before_anything_trains(cli, setting, returned, line, cause):
    molecules(train=16)
    write("my.py", f"import numpy as np\ndef mine(g):\n    return {returned}\n")
    result = cli(
        "train", "--model=gcn", "--dataset=molecules", *flags(QUICK | {f"data.{setting}": "my.py:mine"})
    )
    said = " ".join(result.stderr.split())
    assert result.exit_code == 2 and cause in said and f"line {line}" in said and "my.py" in said
    assert not list(Path("runs").rglob("*.json"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data.features": "my.py:noisey:2"}, "Did you mean 'noisy'"),
        ({"data.features": "my.py:noisy"}, "missing 1 required"),
        ({"data.features": "my.py"}, "file.py:name"),
        ({"data.features": "my.py:noisy:2,my.py:noisy:3"}, "there already is one"),
        ({"data.transform": "gone.py:loops"}, "no such file"),
        ({"data.transform": "loops"}, "file.py:name"),
    ],
)
def test_a_slip_in_its_name_is_explained(settings, message):
    write("my.py", METHOD)
    with pytest.raises(InputError, match=message):
        seen(molecules(train=4), settings)


values = st.integers() | st.booleans() | st.none() | st.floats(-1e9, 1e9) | st.sampled_from(["sym", "a b"])


@given(st.lists(values, max_size=3), st.dictionaries(st.sampled_from(["k", "norm"]), values))
def test_a_call_survives_its_spelling(arguments, keywords):
    call = Call("folder/my.py", "heat", tuple(arguments), keywords)
    assert Call.parse(call.spelled(call.function)) == call
