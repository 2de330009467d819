import json

import msgspec
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import gnnkit
from gnnkit.core.files import write_json
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field, Schema
from gnnkit.training.checkpoint import load_checkpoint
from tests.data.builders import stored
from tests.molecules import molecules
from tests.plugins.writing import write

# At this rate no weight moves by more than rounding, so the run ends with the weights that it began with.
STILL = {"optim.lr": 1e-12, "optim.schedule": "constant"}


@pytest.fixture
def data():
    return molecules(train=16)


def tune(start, dataset, model="gcn", settings=None, **options):
    return gnnkit.train(
        model, dataset, epochs=1, init_from=start, settings=STILL | (settings or {}), **options
    )[0]


def moved(first, second):
    """The top modules that have a learnt tensor in which the runs differ."""
    a, b = (load_file(run.path / "best.safetensors") for run in (first, second))
    learnt = [name for name in b if name.endswith(("weight", "bias"))]
    differing = [
        n for n in learnt if n not in a or a[n].shape != b[n].shape or (a[n] - b[n]).abs().max() > 1e-6
    ]
    return {name.removeprefix("weights/").split(".")[0] for name in differing}, len(differing)


def with_fields(data, name, field, values):
    """`data` with one field replaced."""
    kept = [f for f in data.schema.fields if (f.role, f.level) != (field.role, field.level)]
    kept = [f for f in kept if not f.role == field.role == "target"]
    records = []
    for graph in map(data.graph, range(len(data))):
        fields = {
            level: {f.name: graph.fields(level)[f.name] for f in kept if f.level == level}
            for level in ("node", "edge", "graph")
        }
        fields[field.level][field.name] = values(graph)
        records.append(GraphRecord(graph.num_nodes, graph.src, graph.dst, *fields.values()))
    return stored(records, Schema((*kept, field)), [data.split()], name=name)


def test_with_the_same_targets_every_weight_is_taken_over(train):
    start, other = train("pna", epochs=1), molecules("other", seed=1, train=24)
    tuned = tune(start, other, "pna")
    assert moved(start, tuned) == (set(), 0)
    assert tuned.result["settings"]["model.width"] == 10
    assert tuned.result.spec.changes["train.init_from"] == start.result.weights_id[:12]
    assert tune(start, other, "pna").skipped
    assert not tune(train("pna", epochs=1, seed=2), other, "pna").skipped


@pytest.mark.parametrize(
    ("field", "values"),
    [
        (
            Field("y", "graph", "target", "float32", (1,), columns=("size",)),
            lambda g: np.float32([g.num_nodes]),
        ),
        (Field("y", "node", "target", "int64", vocabulary=(("a", "b"),)), lambda g: g.node["x"] % 2),
    ],
)
def test_other_targets_get_a_whole_new_head(train, data, field, values):
    start = train("gcn", epochs=1)
    assert moved(start, tune(start, with_fields(data, "other", field, values))) == ({"heads"}, 6)


def test_a_head_of_the_users_own_is_renewed_where_its_size_follows_the_targets(data):
    write(
        "own.py",
        """
        import gnnkit
        from torch import nn

        class Own(gnnkit.Model):
            def __init__(self, ctx):
                super().__init__()
                self.encode, self.mix = ctx.encoder(), nn.Linear(ctx.width, 5)
                self.out = nn.Linear(5, ctx.d_out)

            def forward(self, g):
                return self.out(self.mix(gnnkit.ops.pool(g, self.encode(g)[0], "sum")))
        """,
    )
    (start,) = gnnkit.train("own.py:Own", data, epochs=1, params="1k")
    size = Field("y", "graph", "target", "float32", (1,), columns=("size",))
    other = with_fields(data, "other", size, lambda g: np.float32([g.num_nodes]))
    tuned = tune(start, other, "own.py:Own", seed=2)
    old, new = gnnkit.load_model(start), gnnkit.load_model(tuned)
    assert new.mix.weight.allclose(old.mix.weight) and not new.out.weight.allclose(old.out.weight, atol=1e-2)

    rows = gnnkit.predict(start, data, embeddings="h.npy").rows
    through_out = old.out(torch.from_numpy(np.load("h.npy")))[:, 0].tolist()
    assert through_out == pytest.approx([row["prediction"] for row in rows], abs=1e-5)


def test_code_that_only_the_earlier_run_names_is_never_imported(train, data, tmp_path):
    start = train("gcn", epochs=1)
    write("my.py", "open('imported', 'w').close()")
    settings = start.result.settings | {"data.features": ["walk:2", "my.py:heat:8"]}
    write_json(start.path / "result.json", msgspec.structs.replace(start.result, settings=settings))
    with pytest.raises(gnnkit.InputError, match=r"again with --set data\.features=walk:2,my\.py:heat:8"):
        tune(start, data)
    assert not (tmp_path / "imported").exists()


def test_inputs_keep_the_scaling_that_the_weights_were_learnt_with(train, data):
    field = Field("x", "node", "input", "float32", (1,), traits=("standardised",))
    first, second = (
        with_fields(data, f"by-{step}", field, lambda g, step=step: np.float32(g.node["x"][:, None] + step))
        for step in (0, 100)
    )
    start = train("gcn", first, epochs=1)
    old, new = (load_checkpoint(run.path / "best.safetensors")[0] for run in (start, tune(start, second)))
    assert new.statistics.inputs == old.statistics.inputs and old.statistics.inputs["node.x"].offset[0] < 4


def test_it_warns_of_test_graphs_that_the_weights_have_seen(train, data, cli):
    start, split = train("gcn", epochs=1), data.split()
    turned = type(split)(split.test, split.val, split.train)
    stored([data.graph(at) for at in range(len(data))], data.schema, [turned], name="turned")
    result = cli(
        "train", "--model=gcn", "--dataset=turned", "--epochs=1", "--init-from", start.path, "--json"
    )
    assert "was trained on 16 of the 16 graphs in the test split of turned" in result.stderr
    assert json.loads(result.stdout)["runs"][0]["params"] == start.result.params


def test_what_cannot_be_taken_over_is_refused_before_a_run_is_made(train, data, tmp_path):
    start = train("gcn", epochs=1)
    atoms = data.schema.at("node", "input")[0]
    renamed = msgspec.structs.replace(atoms, vocabulary=(atoms.vocabulary[0][::-1],))
    refused = {
        "weights of gcn, not of gin": {"model": "gin"},
        r"has the shape \[28, 10\], not \[28, 12\]": {"settings": {"model.width": 12}},
        "no weights for blocks.2": {"settings": {"model.layers": 3}},
        "blocks.1.* would go unused": {"settings": {"model.layers": 1}},
        "node field 'x' has another": {
            "dataset": with_fields(data, "renamed", renamed, lambda g: g.node["x"])
        },
        "not given by hand": {"start": None, "settings": {"train.init_from": "abc"}},
    }
    for message, options in refused.items():
        with pytest.raises(gnnkit.InputError, match=message):
            tune(**{"start": start, "dataset": data} | options, runs_dir="tuned")
    assert not (tmp_path / "tuned").exists()
