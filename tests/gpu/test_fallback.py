"""What cannot be captured, or not rightly, trains eagerly and says why."""

import textwrap
from pathlib import Path

import pytest
import torch

from gnnkit.core.runs import EngineChoice, RunFolder
from gnnkit.ops import messages, reference
from gnnkit.training.engines import selection
from gnnkit.training.engines.selection import choose_engine, why_eager
from tests.gpu.setups import CAPTURED, UNCAPTURED, set_up
from tests.gpu.test_runs import stopped_at
from tests.models.toys import NUMBERS, suited, toy
from tests.training.test_repeatable import outcome

pytestmark = pytest.mark.usefixtures("device")

LAYER = """
import random, torch
from gnnkit import Layer, ops
from gnnkit.layers.gcn import GCN

class Mine({base}):
    {declaration}

    def __init__(self, ctx):
        Layer.__init__(self)
        self.linear, self.norm = torch.nn.Linear(ctx.d_in, ctx.d_out), torch.nn.BatchNorm1d(ctx.d_out)
        self.register_buffer("seen", torch.zeros(()))
        self.degrees = {{}}

    def forward(self, g, h, e):
        h = self.linear(h + ops.propagate(g, h))
{body}
        return h, e
"""
STALE = """degrees = g.in_degree if g.node_mask is None else self.degrees.setdefault(len(h), g.in_degree)
h = h * (1 + degrees[:, None])"""


def plugin(body="", declaration="accepts_padding = True", base="Layer"):
    Path("mine.py").write_text(
        LAYER.format(base=base, declaration=declaration, body=textwrap.indent(body, 8 * " "))
    )
    return "mine.py:Mine"


@pytest.fixture
def eagerly(train, monkeypatch):
    """The same run, with no attempt at anything faster."""

    def run(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(selection, "capturer_for", lambda device: None)
            return train(*arguments, runs_dir="eager", **options)

    return run


@pytest.mark.parametrize("form", CAPTURED)
def test_models_that_can_be_padded_say_so(form):
    run = set_up(form, suited(form), torch.device("cpu"))
    assert why_eager(run.model.network, run.train, run.val) is None


@pytest.mark.parametrize("form", [*UNCAPTURED, "wl-kernel"])
def test_models_that_cannot_be_padded_say_so(form):
    run = set_up(form, toy() if form == "wl-kernel" else suited(form), torch.device("cpu"))
    assert why_eager(run.model.network, run.train, run.val).endswith("does not accept padded batches")


@pytest.mark.parametrize(
    ("model", "settings", "reason"),
    [
        ("gps", {"model.width": 8}, "GPS does not accept padded batches"),
        ("gcn", {"data.max_memory": 100}, "the data is streamed; see data.max_memory"),
        ("gcn", {"train.backend": "torch"}, "train.backend is 'torch'"),
    ],
)
def test_an_eager_run_records_why(train, eagerly, model, settings, reason):
    run = train(model, settings=settings, epochs=1)
    assert run.result.engine == EngineChoice(reason=reason)
    assert outcome(run) == outcome(eagerly(model, settings=settings, epochs=1))


@pytest.mark.parametrize("sampler", ["vr-gcn", "as-gcn"])
def test_the_check_leaves_a_samplers_state_alone(train, eagerly, sampler):
    options = {"dataset": toy(NUMBERS, "node", sizes=(24,)), "settings": {"train.sampler": sampler}}
    run = train("gcn", **options)
    assert run.result.engine == EngineChoice(reason="a sampler draws its batches on the host")
    assert outcome(run) == outcome(eagerly("gcn", **options))


@pytest.mark.parametrize("base", ["Layer", "GCN"])
def test_a_users_layer_is_padded_only_if_it_says_so(device, train, base):
    silent = train(plugin(declaration="", base=base), epochs=1).result
    assert silent.engine == EngineChoice(reason="Mine does not accept padded batches", fusion="maps")
    assert train(plugin(base=base), epochs=1).result.engine == EngineChoice("captured", fusion="maps")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("h = self.norm(h)", "padding changes the step"),
        ("h = h.relu() * h.mean(0)", "padding changes the step"),
        ("h = h / (h.detach()[0, 0].abs().item() + 1)", "the step cannot be captured"),
        ("self.seen = self.seen + 1", "replaces a buffer"),
        (STALE, "padding changes the step"),
        ("h = h * 9 * random.Random(torch.initial_seed()).random()", "a replay differs from the eager step"),
    ],
    ids=["stock norm", "mean of the batch", "item", "new buffer", "stale cache", "host randomness"],
)
def test_a_false_declaration_is_caught_and_costs_only_speed(train, eagerly, caplog, body, reason):
    options = {"epochs": 1, "settings": {"model.width": 32}}
    run = train(plugin(body), **options)
    engine = RunFolder(run.path).info().engine
    assert (engine.name, engine.fell_back, engine.kernels_refused) == ("eager", True, False)
    assert reason in engine.reason and reason in caplog.text
    assert outcome(run) == outcome(eagerly(plugin(body), **options))


def with_faulty_propagate(monkeypatch, fault):
    real = messages.implementation

    def implementation(operation, backend, like):
        if (operation, backend) != ("propagate", "auto"):
            return real(operation, backend, like)
        return lambda *arguments: fault(reference.propagate(*arguments))

    monkeypatch.setattr(messages, "implementation", implementation)


def cannot_compile(values):
    raise RuntimeError("no compiler\nand a long log")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda z: z + 0.1 * z.roll(1, 0), "the kernels differ from the reference"),
        (lambda z: z + 0.2 * (z - z.detach()), "the kernels differ from the reference: the gradient of"),
        (lambda z: z * torch.nan, "the kernels differ from the reference: the loss is not finite"),
        (cannot_compile, "the kernels cannot run: RuntimeError: no compiler"),
    ],
    ids=["forward", "backward", "nan", "error"],
)
def test_faulty_kernels_give_way_to_the_reference_for_the_whole_run(train, monkeypatch, fault, reason):
    with_faulty_propagate(monkeypatch, fault)
    with stopped_at(3):
        train("gcn")
    run = train("gcn")
    assert run.result.engine.kernels_refused and run.result.engine.reason.startswith(reason)
    assert outcome(run) == outcome(train("gcn", backend="torch")) and not run.result.notes


def test_a_resume_that_can_no_longer_capture_notes_it(train, monkeypatch):
    with stopped_at(3):
        train("gcn")
    monkeypatch.setattr(selection, "CapturedEngine", lambda *arguments: cannot_compile(None))
    because = "the step cannot be captured: RuntimeError: no compiler"
    assert train("gcn").result.notes == (f"was resumed with its engine eager, not captured, since {because}",)


def test_a_reference_step_that_is_too_large_leaves_the_run_eager(device, monkeypatch):
    def too_large(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory")

    run = set_up("gcn", toy(), device)
    monkeypatch.setattr(selection, "rehearse", too_large)
    _, choice = choose_engine(run.model, run.train, run.val, device)
    assert choice.name == "eager" and "nothing is checked" in choice.reason
    assert next(run.train.epoch()).graph.backend == "auto"


def test_a_resume_without_triton_is_eager_on_the_reference(monkeypatch):
    run = set_up("gcn", toy(), torch.device("cpu"))
    monkeypatch.setattr(selection, "why_no_triton", lambda device: "no C compiler")
    _, choice = choose_engine(
        run.model, run.train, run.val, torch.device("cuda", 0), EngineChoice("captured")
    )
    assert choice == EngineChoice("eager", "Triton does not work: no C compiler", True, True)
    assert next(run.val.epoch()).graph.backend == "torch"
