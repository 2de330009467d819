"""Replayed, padded steps against eager, unpadded ones. In float64, rounding cannot hide a leak."""

import pytest
import torch

from gnnkit.batching.padded import Padder
from gnnkit.training.checkpoint import snapshot
from gnnkit.training.engines import captured, selection
from gnnkit.training.engines.captured import CapturedEngine
from gnnkit.training.engines.cuda_graphs import refusing_to_wait
from gnnkit.training.engines.dry_run import WithoutDropout, untouched
from gnnkit.training.engines.eager import make_engine
from gnnkit.training.engines.selection import choose_engine
from gnnkit.training.runtime import seed_torch
from tests.gpu.setups import CAPTURED, CASES, set_up
from tests.models.toys import NUMBERS, TYPES, suited, toy

RATES = (2**-7, 2**-9)  # float32 holds these exactly


def captured_engine(run, device):
    return CapturedEngine(run.model, run.train, run.val, selection.capturer_for(device))


def trained(engine, run, device):
    """All that two epochs give. Adam's moments hold the gradients."""
    losses = []
    for epoch, rate in enumerate(RATES):
        engine.start_epoch(rate)
        for batch in engine.batches(run.train, epoch):
            seed_torch(len(losses), device)
            losses.append(engine.step(batch))
        val = engine.validate(engine.network, run.val)
    scores = {"losses": torch.stack(losses), "val": torch.tensor([val.loss, val.value], dtype=torch.float64)}
    return snapshot(scores | engine.network.state_dict() | engine.optimiser_state())


def assert_trains_as_eager(run, device):
    run.model.network.double()
    eager = make_engine(run.model, run.train)
    with WithoutDropout():
        with untouched(eager, device):
            expected = trained(eager, run, device)
        engine = captured_engine(run, device)
    torch.testing.assert_close(trained(engine, run, device), expected, rtol=1e-6, atol=1e-7)
    return engine


@pytest.mark.parametrize(("form", "level"), CASES)
def test_every_model_trains_as_it_does_unpadded(device, form, level):
    assert_trains_as_eager(set_up(form, toy(NUMBERS if level == "node" else TYPES, level), device), device)


@pytest.mark.parametrize(
    "settings",
    [
        {"optim.clip": 0.01, "optim.weight_decay": 0.1, "optim.decayed": "first-layer"},
        {"optim.name": "adamw", "optim.weight_decay": 0.1, "train.loss": "weighted-cross-entropy"},
        {"data.features": ["laplacian:2", "walk:3"], "model.size_norm": True, "model.readout": "max"},
        {"model.virtual_node": True, "model.jk": "cat"},
        {"train.by_size": True},
        {"train.batches_per_epoch": 2},
        {"train.batch_size": 1},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_other_settings_train_as_they_do_unpadded(device, settings):
    assert_trains_as_eager(set_up("gatedgcn-e", toy(), device, settings), device)


def test_numeric_targets_train_as_they_do_unpadded(device, data):
    assert_trains_as_eager(set_up("pna", data, device, {"train.batch_size": 21}), device)


def test_one_large_graph_trains_as_it_does_unpadded(device):
    assert_trains_as_eager(set_up("gcn", toy(NUMBERS, "node", sizes=(24,)), device), device)


def test_a_batch_that_overflows_is_taken_eagerly(device, monkeypatch):
    run, usual = set_up("gatedgcn-e", toy(), device), captured.padder_for
    cramped = Padder(run.train.graphs, 4, [usual(run.train).typical])
    monkeypatch.setattr(captured, "padder_for", lambda each: cramped if each is run.train else usual(each))
    engine = assert_trains_as_eager(run, device)
    overflows = [batch.size is None for epoch in range(2) for batch in engine.batches(run.train, epoch)]
    assert any(overflows) and not all(overflows)


def test_padding_stays_finite_in_a_deep_sum_without_norms(device):
    settings = {"model.layers": 24, "model.batch_norm": False, "model.args.inner_norm": False}
    run = set_up("gin", toy(), device, settings)
    engine = captured_engine(run, device)
    (nearly_all_padding,) = engine.steps.padder.plan(
        [run.train.members(0)[0][:1]], engine.steps.padder.sizes[-1]
    )
    assert engine.step(nearly_all_padding).isfinite()
    assert all(each.isfinite().all() for each in engine.network.parameters())


def test_dropout_follows_the_seed_of_each_step(device):
    run = set_up("gat", toy(), device, {"model.dropout": 0.5})
    engine = captured_engine(run, device)
    engine.start_epoch(0.0)
    planned = next(engine.batches(run.train, 0))

    def loss(batch, seed):
        seed_torch(seed, device)
        return engine.step(batch).item()

    assert loss(planned, 1) == loss(planned, 1) != loss(planned, 2)
    assert loss(planned, 3) == pytest.approx(loss(engine.steps.padder.assemble(planned.row, planned.size), 3))


# On a GPU this is where every model meets the float32 kernels. The CPU would only repeat the first test.
@pytest.mark.parametrize(
    "form", CAPTURED if torch.cuda.is_available() else ["pna", "gatedgcn-plus", "sagpool"]
)
def test_start_up_accepts_a_sound_model_and_leaves_no_trace(device, form):
    run = set_up(form, suited(form), device)
    generator = (
        torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    )
    weights, random = snapshot(run.model.network.state_dict()), generator.get_state()
    engine, choice = choose_engine(run.model, run.train, run.val, device)
    assert (choice.name, choice.reason) == ("captured", None)
    torch.testing.assert_close(snapshot(engine.network.state_dict()), weights, rtol=0, atol=0)
    assert torch.equal(generator.get_state(), random)
    assert not any(state.any() for state in engine.optimiser_state().values())
    assert all(each.grad is None for each in engine.network.parameters())


@pytest.mark.parametrize("form", ["pna", "gatedgcn-e", "gcn"])
@pytest.mark.parametrize("engine_name", ["captured", "eager"])
def test_an_epoch_never_waits_for_the_gpu(gpu, data, form, engine_name):
    run = set_up(form, data, gpu, {"optim.clip": 1.0, "model.dropout": 0.1})
    engine = captured_engine(run, gpu) if engine_name == "captured" else make_engine(run.model, run.train)
    engine.step(next(engine.batches(run.train, 0)))
    with refusing_to_wait():
        engine.start_epoch(RATES[0])
        losses = torch.stack([engine.step(batch) for batch in engine.batches(run.train, 1)])
        with pytest.raises(RuntimeError, match="synchroniz"):
            losses.tolist()
    assert len(losses) == len(run.train) and losses.isfinite().all()
