"""`--recipe linear-output` frees the signed target that the published network pins."""

import json

import pytest
import torch

import gnnkit
from gnnkit.batching.parts import Parts
from gnnkit.experiment.plan import plan_runs
from gnnkit.recipes.catalog import list_models
from gnnkit.training.model import new_model

ACTIVATION = "model.args.output_activation"
POINTER = "--recipe linear-output"


@pytest.fixture(scope="module")
def multitask(tmp_path_factory):
    return gnnkit.generate("multitask", n=16, workers=1, data_dir=tmp_path_factory.mktemp("data"))


def test_it_changes_the_last_activation_of_every_model_and_nothing_else(multitask):
    changed = set()
    for model in list_models():
        try:
            (usual,) = plan_runs(model, multitask)
        except gnnkit.InputError:
            continue
        (linear,) = plan_runs(model, multitask, recipe="linear-output")
        if ACTIVATION in usual.settings.flat():
            assert usual.settings.flat()[ACTIVATION] == "leaky-relu"
            assert (linear.changes, linear.model) == ({ACTIVATION: "none"}, usual.model)
            changed.add(model)
        else:
            assert linear.run_id == usual.run_id
    assert changed >= {"pna", "pna-no-scalers", "mpnn-sum", "mpnn-max", "gcn", "gin", "gat"}


@pytest.mark.parametrize(("recipe", "slope"), [("default", 0.01), ("linear-output", 1.0)])
@pytest.mark.parametrize("model", ["pna", "mpnn-sum", "gcn"])
def test_a_negative_output_keeps_its_size_and_its_gradient(multitask, model, recipe, slope):
    (spec,), cpu = plan_runs(model, multitask, recipe=recipe, backend="torch"), torch.device("cpu")
    parts = Parts(multitask, spec, cpu)
    batches, statistics = parts.for_training()
    network = new_model(spec, parts.schema, statistics, cpu).network.eval()
    last = network.decoders[network.levels.index("node")].maps[-1]
    torch.nn.init.zeros_(last.weight)
    torch.nn.init.constant_(last.bias, -0.5)
    output = network(next(iter(batches.epoch())).graph).levels["node"]
    torch.testing.assert_close(output, torch.full_like(output, -0.5 * slope))
    output.mean(0).sum().backward()
    torch.testing.assert_close(last.bias.grad, torch.full((3,), slope))


@pytest.mark.parametrize("recipe", ["default", "linear-output"])
def test_only_the_default_recipe_points_to_it(cli, multitask, recipe):
    options = ["--dataset", "multitask", "--recipe", recipe, "--backend", "torch"]
    options += ["--data-dir", multitask.path.parent.parent]
    printed = [
        cli("train", "--model", "gcn", "--epochs", 1, *options).stderr,
        cli("info", "gcn", *options).stdout,
        " ".join(json.loads(cli("report", "--json").stdout)["rows"][0]["notes"]),
    ]
    assert all(printed[:2])
    assert [POINTER in " ".join(text.split()) for text in printed] == [recipe == "default"] * 3
