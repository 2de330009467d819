"""Whole models of gnnkit's kind and of PyG's, against the built-in stack and against plain PyG."""

import json
from pathlib import Path
from textwrap import dedent, indent

import pytest
import torch

import gnnkit
from gnnkit.batching.parts import Parts
from gnnkit.experiment.plan import plan_runs
from gnnkit.recipes.catalog import find_model
from gnnkit.training.model import new_model
from tests.gpu.test_runs import stopped_at
from tests.models.toys import CPU, NUMBERS, predicted, shaken, toy
from tests.molecules import molecules
from tests.plugins.test_tutorial import blocks
from tests.plugins.writing import QUICK, flags, write
from tests.training.test_repeatable import outcome

EXAMPLES = Path(__file__).parents[2] / "examples"

TEMPLATE = """\
import torch
from torch import nn
import gnnkit
from gnnkit import ops

class Mine(gnnkit.Model):
    def __init__(self, ctx):
        super().__init__()
        self.encode = ctx.encoder()
        {setup}
        self.head = ctx.head(ctx.width)

    def forward(self, g):
        h, e = self.encode(g)
{forward}
"""
SETUP_LINE, DEF_LINE, FORWARD_LINE = 10, 13, 15
STEP = "self.step = nn.Linear(ctx.width, ctx.width)"
SOUND = "return self.head(g, h + self.step(ops.propagate(g, h)).relu())"


def model(forward=SOUND, setup=STEP):
    write("mine.py", TEMPLATE.format(setup=setup, forward=indent(dedent(forward).strip(), " " * 8)))
    return "mine.py:Mine"


def plain(arguments, setup, forward):
    pytest.importorskip("torch_geometric")
    write(
        "net.py",
        f"""
        import torch
        from torch import nn
        from torch_geometric.nn import GCNConv, global_mean_pool
        class Net(nn.Module):
            def __init__(self{arguments}):
                super().__init__()
                {setup}
            def forward(self, data):
                {forward}
        """,
    )
    return "net.py:Net"


def built(name, dataset, settings=None, **options):
    entry = find_model(name)
    spec = plan_runs(entry, dataset, settings=settings, **options)[0]
    parts = Parts(dataset, spec, CPU)
    train, statistics = parts.for_training()
    return new_model(spec, parts.schema, statistics, CPU, entry.plugins), next(train.epoch()).graph


GCN_BY_HAND = """
self.maps = nn.ModuleList(nn.Linear(ctx.width, ctx.width) for _ in range(ctx.layers))
        self.norms = nn.ModuleList(nn.BatchNorm1d(ctx.width) for _ in range(ctx.layers))
""".strip()
DENSE_GCN = """
a = torch.zeros(len(h), len(h)).index_put((g.dst, g.src), torch.ones(()))
scale = a.sum(1).clamp(min=1).rsqrt()
for linear, norm in zip(self.maps, self.norms):
    h = h + norm(linear(scale[:, None] * a * scale @ h)).relu()
return self.head(g, h)
"""


@pytest.mark.parametrize("level", ["node", "edge", "graph"])
@pytest.mark.parametrize("written", ["densely", "in the docs"])
def test_a_model_that_restates_gcn_has_its_size_and_its_outputs(written, level):
    write("docs.py", blocks("own-model.md", "python")[0])
    restated = model(DENSE_GCN, GCN_BY_HAND) if written == "densely" else "docs.py:MyGCN"
    (gcn, g), (mine, _) = (built(name, toy(level=level), params="5k") for name in ("gcn", restated))
    assert (mine.params, mine.header.width) == (gcn.params, gcn.header.width)
    theirs = list(shaken(gcn.network).named_parameters())
    if written == "densely":  # it has all maps before all norms
        theirs.sort(key=lambda each: 2 * each[0].startswith("heads") + ("tail" in each[0]))
    for ours, (_, values) in zip(mine.network.parameters(), theirs, strict=True):
        ours.data.copy_(values)
    for training in (True, False):
        found, expected = (predicted(each.network.train(training), g) for each in (mine, gcn))
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


def in_plain_pyg(dataset, embed_nodes, embed_edges=None):
    """The first test graphs as PyG batches them, and as gnnkit does."""
    from torch_geometric.data import Batch, Data

    graphs = []
    for record in map(dataset.graph, dataset.split().test):
        order = torch.randperm(len(record.src))
        edge_index = torch.stack([torch.tensor(record.src), torch.tensor(record.dst)]).long()[:, order]
        bonds = torch.tensor(record.edge["x"]).long()[order]
        x = embed_nodes.maps[0].tables[0](torch.tensor(record.node["x"]).long())
        graphs.append(Data(x, edge_index, embed_edges and embed_edges.maps[0].tables[0](bonds)))
    return Batch.from_data_list(graphs)


def first_test_batch(trained, dataset):
    return next(Parts(dataset, trained.header.spec, CPU).for_scoring("test").epoch()).graph


@pytest.mark.parametrize("level", ["node", "graph"])
def test_pygs_own_model_runs_once_and_gives_what_it_gives_in_pyg(level):
    pyg = pytest.importorskip("torch_geometric.nn")
    settings = {"model.args.num_layers": 3, "model.width": 8, "model.args.jk": "cat"}
    ours, _ = built("torch_geometric.nn.models:GIN", toy(level=level), settings)
    assert sum(isinstance(each, pyg.GINConv) for each in ours.network.modules()) == 3
    theirs = pyg.GIN(8, 8, 3, 3, jk="cat")
    theirs.load_state_dict(ours.network.model.inner.state_dict())
    batch = in_plain_pyg(toy(level=level), ours.network.model.nodes.nodes)
    expected = theirs(batch.x, batch.edge_index)
    expected = pyg.global_mean_pool(expected, batch.batch) if level == "graph" else expected
    torch.testing.assert_close(predicted(ours.network, first_test_batch(ours, toy(level=level))), expected)


def test_a_module_on_a_batch_gives_what_it_gives_in_pyg_and_fills_its_budget():
    pytest.importorskip("torch_geometric")
    ours, _ = built(f"{EXAMPLES}/pyg_model.py:Net", toy(), params="10k")
    wider, _ = built(f"{EXAMPLES}/pyg_model.py:Net", toy(), {"model.width": ours.header.width + 1})
    assert ours.params <= 10_000 < wider.params
    adapted = ours.network.model
    expected = adapted.inner(in_plain_pyg(toy(), adapted.nodes.nodes, adapted.edges))
    torch.testing.assert_close(predicted(ours.network, first_test_batch(ours, toy())), expected)


@pytest.mark.parametrize(
    ("name", "level", "settings"),
    [
        ("AttentiveFP", "graph", {"model.args.num_timesteps": 2}),
        ("GAT", "node", {"model.args.heads": 3, "model.edge_features": True}),
        ("GraphSAGE", "edge", {}),
    ],
)
def test_other_models_of_pyg_are_whole(name, level, settings):
    pytest.importorskip("torch_geometric")
    ours, g = built(f"torch_geometric.nn:{name}", toy(level=level), settings, params="5k")
    predicted(ours.network, g).square().sum().backward()
    assert ours.header.spec.model.network == "whole" and 3_000 < ours.params <= 5_000
    assert level == "edge" or ours.network.model.edges.table().grad.any()


def test_a_batch_holds_the_stored_inputs_and_no_target():
    name = plain(
        ", out_channels",
        "self.conv = GCNConv(-1, out_channels)",
        "self.seen = data.clone(); data.x *= 2; return self.conv(data.x, data.edge_index)",
    )
    ours, g = built(name, toy(NUMBERS, "node", sizes=(24,)), {"data.features": "walk:2"})
    before = g.node["x"].clone()
    predicted(ours.network, g)
    seen = ours.network.model.inner.seen
    assert set(seen.keys()) == {"x", "walk", "edge_index", "edge_attr", "batch", "ptr", "num_nodes"}
    assert torch.equal(seen.x, before) and torch.equal(g.node["x"], before) and seen.num_graphs == 1
    assert (ours.params, ours.header.spec.settings.train.epochs) == (4 * 3 + 3, 200)


FIXED = (
    "",
    "self.table = nn.Embedding(2000, 1)",
    "return global_mean_pool(self.table(data.x), data.batch).squeeze()",
)


def test_a_module_of_fixed_size_trains_within_its_budget_and_is_refused_beyond():
    (run,) = gnnkit.train(plain(*FIXED), molecules(train=9), epochs=1, settings={"train.batch_size": 4})
    assert run.result.params == 2000
    with pytest.raises(gnnkit.InputError, match="has 2,000 parameters, over the budget of 1,000"):
        gnnkit.train(plain(*FIXED), "molecules", params="1k")


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        (None, {"model.width": 8}, "model.width has no effect"),
        (None, {"model.layers": 2}, "model.layers has no effect"),
        ("GIN", {"model.dropout": 0.5}, "model.dropout has no effect .* model.args.NAME"),
        ("GIN", {"model.edge_features": True}, "model.edge_features has no effect"),
        ("GIN", {"model.virtual_node": True}, "ctx.virtual_node"),
        ("GIN", {"model.args.hidden_channels": 8}, "it follows from model.width"),
        ("GIN", {"model.args.num_layers": 3, "model.layers": 2}, "num_layers is given"),
    ],
)
def test_settings_that_a_module_would_not_read_are_refused(name, settings, message):
    fixed = plain(*FIXED)
    with pytest.raises(gnnkit.InputError, match=message):
        built(f"torch_geometric.nn:{name}" if name else fixed, toy(), settings)


def test_a_stacked_run_keeps_its_own_id_and_loads_as_stacked():
    pyg = pytest.importorskip("torch_geometric.nn")
    name, data = "torch_geometric.nn.models:GIN", molecules(train=8)
    settings = QUICK | {"model.args.num_layers": 3, "model.network": "stack"}
    (run,) = gnnkit.train(name, data, settings=settings)
    # What a run of 0.1.0 holds of its model: the stack is the default, and so is left out.
    stored = json.loads((run.path / "run.json").read_text())["spec"]["model"]
    assert stored.keys() == {"name", "source_id"}
    assert gnnkit.evaluate([run.path], model=name)[0].value == run.result.test
    assert (
        sum(isinstance(each, pyg.GINConv) for each in built(name, data, settings)[0].network.modules()) == 6
    )


def test_a_whole_model_resumes_bit_for_bit_and_predicts(cli):
    name, data = (
        model(SOUND.replace("h + ", "nn.functional.dropout(h, 0.3, self.training) + ")),
        molecules(train=12),
    )

    def train(**options):
        settings = {"model.width": 8, "train.batch_size": 4}
        return gnnkit.train(name, data, epochs=2, threads=1, settings=settings, **options)[0]

    whole = train(runs_dir="whole")
    with stopped_at(5):
        train()
    assert outcome(train()) == outcome(whole)
    assert gnnkit.evaluate([whole.path], model=name)[0].value == whole.result.test
    assert gnnkit.predict([whole.path], data.path, model=name).count == len(data)


def test_a_built_in_network_is_a_model_that_a_user_could_have_written():
    write("copied.py", (Path(gnnkit.__file__).parent / "models" / "networks" / "deepset.py").read_text())
    settings = {"model.width": 8, "model.readout": "sum"}
    (ours, g), (theirs, _) = (built(name, toy(), settings) for name in ("deepset", "copied.py:DeepSet"))
    assert isinstance(ours.network, gnnkit.Model)
    assert torch.equal(predicted(ours.network, g), predicted(theirs.network, g))


def test_targets_at_two_levels_come_as_a_dict():
    data = gnnkit.generate("multitask", n=3, workers=1)
    ours, g = built(model(), data, {"model.width": 8})
    assert {level: len(rows) for level, rows in ours.network(g).levels.items()} == {
        "node": g.num_nodes,
        "graph": g.num_graphs,
    }
    with pytest.raises(gnnkit.RunFailed, match="a dict with the keys"):
        built(model("return h"), data, {"model.width": 8})[0].network(g)


@pytest.mark.parametrize(
    ("written", "line", "cause"),
    [
        ({"forward": "return h[:, :1]"}, DEF_LINE, "[graphs, outputs] = [8, 1], not"),
        ({"forward": "return self.head(g, h), e"}, DEF_LINE, "one tensor, not tuple"),
        ({"forward": "return self.head(g, h).long()"}, DEF_LINE, "floats, not torch.int64"),
        ({"forward": "return self.head(g, ops.pool(g, h, 'sum'))"}, FORWARD_LINE, "does the readout itself"),
        ({"forward": "return self.head(g, h + e)"}, FORWARD_LINE, "--set model.edge_features=true"),
        (
            {"forward": "h = h.log()\n" + SOUND},
            FORWARD_LINE,
            "came from log in model (Mine)\n    h = h.log()",
        ),
        ({"forward": "h = (h * 0).sqrt()\n" + SOUND}, FORWARD_LINE, "the gradient of sqrt"),
        ({"forward": "self.add_loss('a', h.sum() / 0)\n" + SOUND}, FORWARD_LINE, "came from div"),
        ({"setup": "self.k = ctx.d_in"}, SETUP_LINE, "d_in"),
        ({"setup": "self.block = ctx.block('gcnn')"}, SETUP_LINE, "Did you mean 'gcn'"),
        ({"setup": "self.lazy = nn.LazyLinear(3)"}, 7, "lazy parameters"),
    ],
)
def test_a_slip_shows_its_line_before_anything_trains(cli, written, line, cause):
    result = cli("train", "--model", model(**written), "--dataset", molecules(train=8).name, *flags(QUICK))
    assert result.exit_code == 2
    assert f"mine.py, line {line}: " in result.stderr and cause in result.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gnnkit.Model", "nn.Module", "must subclass gnnkit.Model"),
        ("gnnkit.Model", "gnnkit.Layer", r"a Layer has forward\(g, h, e\)"),
        ("(self, g)", "(self, g, h, e)", r"a Model has forward\(g\)"),
    ],
)
def test_a_class_of_the_wrong_kind_is_told_so(old, new, message):
    name = model()
    write("mine.py", Path("mine.py").read_text().replace(old, new))
    with pytest.raises(gnnkit.InputError, match=f"mine.py, line {DEF_LINE}: .*{message}"):
        built(name, toy())


@pytest.mark.parametrize(
    ("forward", "faults"),
    [(SOUND, []), ("h = h + 0.01 * h.mean(0)\n" + SOUND, ["batch-leak"])],
    ids=["sound", "leak"],
)
def test_check_judges_a_whole_model(forward, faults):
    checks = gnnkit.check(model(forward), settings={"model.width": 32})
    assert [each.name for each in checks if not each.passed] == faults


def test_a_module_that_wants_what_it_cannot_have_is_told_so():
    with pytest.raises(gnnkit.InputError, match=r"net.py, line 10: (?s:.*)The batch has no targets"):
        gnnkit.train(plain("", "pass", "return data.y.float()"), molecules(train=8))
    with pytest.raises(gnnkit.InputError, match="check uses graphs of its own"):
        gnnkit.check(plain(*FIXED))


def test_its_kind_is_read_without_running_the_file():
    write("mine.py", "1 / 0\nclass Net:\n def __init__(s): ...\n def forward(s, data, keep=False): ...")
    assert find_model("mine.py:Net").network == "whole"
