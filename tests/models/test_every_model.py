"""What must hold for every neural model."""

from fnmatch import fnmatch

import pytest
import torch

from gnnkit.nn.auxiliary import collecting_losses
from gnnkit.recipes.catalog import find_model
from tests.models import classic_exemptions
from tests.models.toys import (
    FORMS,
    NUMBERS,
    assert_alike,
    built,
    one_by_one,
    padded,
    predicted,
    recipe_of,
    shaken,
    suited,
    with_nodes,
)

ORDER_DEPENDENT = {"graphsage/lstm", *classic_exemptions.ORDER_DEPENDENT}
# The published counts include the norm of the last edge state, which nothing reads.
WITHOUT_GRADIENT = {
    "gatedgcn": ["blocks.3.edge_tail.*"],
    "gatedgcn-e": ["blocks.3.edge_tail.*"],
    "gatedgcn-plus": ["blocks.3.layer.round.edge_tail.*"],
    "grit": ["layers.3.pair_mix.*", "layers.3.pair_norms.*"],
    "gps": ["blocks.3.layer.local.edge_tail.*"],
    **classic_exemptions.WITHOUT_GRADIENT,
}
ON_MANY_GRAPHS = [form for form, (name, _) in FORMS.items() if not find_model(name).one_graph]


def first_batch(model):
    return next(model.train.epoch())


def loss_of(model, batch):
    with collecting_losses() as auxiliary:
        output = model.network(batch.graph)
    return model.task.loss(output.levels, batch.targets), sum(auxiliary.values())


def without_dropout(form, dataset):
    usual = recipe_of(form, dataset)
    return built(form, dataset, {key: 0.0 for key in usual if key.endswith("dropout") and usual[key]})


@pytest.mark.parametrize("form", [form for form in FORMS if form not in ORDER_DEPENDENT])
def test_relabelling_nodes_changes_nothing(form):
    model = built(form, suited(form, NUMBERS))
    network, g = shaken(model.network).eval(), first_batch(model).graph
    order = (g.graph_of_node + 0.5 * torch.rand(g.num_nodes)).argsort()
    before = predicted(network, g)
    assert before.std(0).max() > 1e-3 * before.abs().max()
    after = predicted(network, with_nodes(g, order, g.node_counts.tolist()))
    assert_alike(after, before[order] if len(before) == g.num_nodes else before)


@pytest.mark.parametrize("form", ON_MANY_GRAPHS)
def test_a_prediction_does_not_depend_on_its_batch(form):
    model = built(form, suited(form, NUMBERS))
    network, g = shaken(model.network).eval(), first_batch(model).graph
    assert_alike(torch.cat([predicted(network, each) for each in one_by_one(g)]), predicted(network, g))


@pytest.mark.parametrize("form", ON_MANY_GRAPHS)
def test_padding_changes_nothing_in_training(form):
    model = without_dropout(form, suited(form, NUMBERS))
    network, g = shaken(model.network).train(), first_batch(model).graph
    with collecting_losses() as plain_losses:
        plain = network(g)
    with collecting_losses() as longer_losses:
        longer = network(padded(g))
    for level, values in plain.levels.items():
        assert_alike(longer.levels[level][: len(values)], values)
    torch.testing.assert_close(longer_losses, plain_losses)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("sizes", [(1, 3, 1, 2, 4, 1, 2), (1, 1, 1, 1, 1)], ids=["no edges", "one node"])
def test_degree_zero_gives_finite_values_and_gradients(form, sizes):
    model = built(form, suited(form, sizes=sizes, density=0.0))
    for training in (True, False):
        model.network.train(training)
        loss = sum(loss_of(model, first_batch(model)))
        loss.backward()
        assert loss.isfinite()
        assert all(p.grad.isfinite().all() for p in model.network.parameters() if p.grad is not None)


@pytest.mark.parametrize("form", FORMS)
def test_every_parameter_receives_a_gradient(form):
    model = built(form, suited(form))
    # In training, a batch norm would cancel the gradient of the bias before it.
    shaken(model.network).eval()
    sum(loss_of(model, first_batch(model))).backward()
    parameters = dict(model.network.named_parameters())
    idle = {name for name, p in parameters.items() if p.grad is None or not p.grad.any()}
    assert idle == {
        name for name in parameters for each in WITHOUT_GRADIENT.get(form, ()) if fnmatch(name, each)
    }


@pytest.mark.parametrize("form", FORMS)
def test_it_overfits_a_tiny_set(form):
    model = without_dropout(form, suited(form, NUMBERS))
    learned = [each for each in model.network.parameters() if each.requires_grad]
    # One linear map on fixed vectors is a convex problem, which takes long steps.
    batch, optimiser = first_batch(model), torch.optim.Adam(learned, 0.01 if len(learned) > 2 else 1.0)
    for _ in range(500):
        loss, penalty = loss_of(model, batch)
        if loss < 0.05:
            return
        optimiser.zero_grad()
        (loss + penalty).backward()
        optimiser.step()
    pytest.fail(f"the loss is still {loss.item():.3f}, where guessing gives 1.099")
