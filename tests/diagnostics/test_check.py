import json
from pathlib import Path

import pytest

import gnnkit
from tests.plugins.writing import FORWARD_LINE, flags, layer

NARROW = {"model.layers": 2, "model.width": 32}
FAULTS = ["node-order", "batch-leak", "isolated-nodes", "unused-parameters", "repeatable", "overfit"]


def returning(extra):
    return f"total = ops.propagate(g, h)\nreturn self.linear(h + {extra}), e"


POSITION = "(torch.arange(len(h)) - g.node_ptr[g.graph_of_node])[:, None]"
FAULTY = {
    "position": ("node-order", returning(f"0.01 * {POSITION}"), "pass"),
    "first neighbour": ("node-order", returning("torch.cat([h[g.src], h[:1]])[g.in_ptr[:-1]]"), "pass"),
    "mean of the batch": ("batch-leak", returning("h.mean(0)"), "pass"),
    "behind a gate": (
        "batch-leak",
        returning("self.gate * h.softmax(0)"),
        "self.gate = nn.Parameter(torch.zeros(()))",
    ),
    "zero over zero": ("isolated-nodes", returning("total / g.in_degree[:, None]"), "pass"),
    "root of zero": ("isolated-nodes", returning("(h.sigmoid() * g.in_degree[:, None]).sqrt()"), "pass"),
    "raises": ("isolated-nodes", "assert g.in_degree.all()\n" + returning("total"), "pass"),
    "forgotten map": ("unused-parameters", returning("total"), "self.spare = nn.Linear(2, 2)"),
    "through argmax": (
        "unused-parameters",
        returning("self.pick(h).round()"),
        "self.pick = nn.Linear(ctx.d_in, 1)",
    ),
    "dropout in eval": ("repeatable", returning("nn.functional.dropout(total, 0.1)"), "pass"),
    "numpy's start": (
        "repeatable",
        returning("self.scale * total"),
        "self.scale = np.random.default_rng().random()",
    ),
    "vanishing scale": ("overfit", "return self.linear(h) * 1e-12, e", "pass"),
}


@pytest.mark.parametrize(("fault", "forward", "setup"), FAULTY.values(), ids=FAULTY)
def test_each_faulty_layer_trips_its_own_check(cli, fault, forward, setup):
    result = cli("check", layer(forward, setup=setup), *flags(NARROW), "--json")
    assert result.exit_code == 1
    assert [each["name"] for each in json.loads(result.stdout)["checks"] if each["passed"] is False] == [
        fault
    ]


def test_a_sound_layer_passes_and_leaves_no_file(cli):
    result = cli("check", layer(), "--json")
    assert result.exit_code == 0
    assert [each["name"] for each in json.loads(result.stdout)["checks"] if each["passed"]][:6] == FAULTS
    assert [path.name for path in Path().iterdir()] == ["mine.py"]


def test_what_cannot_be_judged_does_not_pass():
    checks = gnnkit.check(layer(returning("torch.nan")), settings=NARROW | {"model.activation": "none"})
    verdicts = {each.name: each.passed for each in checks}
    assert (verdicts["node-order"], verdicts["batch-leak"], verdicts["overfit"]) == (None, None, False)


def test_a_layer_that_cannot_run_is_bad_input(cli):
    result = cli("check", layer("return hh, e"))
    assert result.exit_code == 2
    assert f"mine.py, line {FORWARD_LINE}: NameError" in result.stderr


TRIANGLES = "a = torch.zeros(len(h), len(h)).index_put((g.src, g.dst), torch.ones(()))\n"
WITH_EDGES = "total" + " + (0 if e is None else ops.aggregate(g, None, ['sum'], at_edge=e)[:, 0])"


# Sums reach 1-WL and means do not (Xu et al. 2019); 1-WL cannot count triangles.
@pytest.mark.parametrize(
    ("forward", "edges", "edge_features", "power"),
    [
        (returning("0"), "ignores", "ignores", "below"),
        (returning("ops.propagate(g, h, reduce='mean')"), "uses", "ignores", "below"),
        (returning(WITH_EDGES), "uses", "once you add", "level with"),
        (TRIANGLES + returning("total + (a @ a @ a).diag()[:, None]"), "uses", "ignores", "beyond"),
    ],
)
def test_notes(forward, edges, edge_features, power):
    checks = gnnkit.check(layer(forward), settings=NARROW)
    assert all(each.passed for each in checks)
    notes = {each.name: each.detail for each in checks if each.note}
    assert edges in notes["edges"]
    assert edge_features in notes["edge-features"]
    assert notes["1-wl"].startswith(power)


def test_the_pairs_are_what_networkx_finds_them_to_be():
    import networkx

    from gnnkit.diagnostics.check.notes import ALIKE_FOR_WL, APART_FOR_WL

    for pairs, alike in ((APART_FOR_WL, False), (ALIKE_FOR_WL, True)):
        for pair in pairs.values():
            one, other = (networkx.Graph(zip(g.src.tolist(), g.dst.tolist(), strict=True)) for g in pair)
            for graph in (one, other):
                networkx.set_node_attributes(graph, 0, "x")
            hashes = {
                networkx.weisfeiler_lehman_graph_hash(each, node_attr="x", iterations=10)
                for each in (one, other)
            }
            assert (len(hashes) == 1) == alike
            assert len(one) == len(other)
            assert not networkx.is_isomorphic(one, other)


@pytest.mark.parametrize("model", ["gin", "gatedgcn-e", "sagpool", "spectral", "wl-kernel"])
def test_built_in_models_pass(model):
    assert {each.name: each.passed for each in gnnkit.check(model) if each.name in FAULTS} == dict.fromkeys(
        FAULTS, True
    )
