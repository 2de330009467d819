"""Chooses a run's engine: the fastest that can be built, and that agrees with the eager reference."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from gnnkit.batching.batch import BatchSource
from gnnkit.batching.links import PairBatches
from gnnkit.batching.parts import switch_backend
from gnnkit.batching.samplers.sampler import Sampler
from gnnkit.batching.whole import Resident, WholeGraphs
from gnnkit.core.progress import log
from gnnkit.core.runs import EngineChoice
from gnnkit.core.spec import Backend, Precision
from gnnkit.models.network import Network
from gnnkit.nn import Layer
from gnnkit.nn.modules import use_backend
from gnnkit.ops.dispatch import why_no_triton
from gnnkit.training.checkpoint import Tensors, snapshot
from gnnkit.training.engines.captured import CapturedEngine, padder_for
from gnnkit.training.engines.cuda_graphs import Capturer, capturer_for
from gnnkit.training.engines.dry_run import difference, rehearse
from gnnkit.training.engines.eager import EagerEngine, run_over
from gnnkit.training.memory import is_out_of_memory
from gnnkit.training.model import Model
from gnnkit.training.sampled import WithSampler

# Batch norm over fewer graphs magnifies rounding.
_FEWEST_COMPARED = 16


class Disagreement(Exception):
    pass


def make_engine(model: Model, train: BatchSource, precision: Precision | None = None) -> EagerEngine:
    network = WithSampler(model.network, train) if isinstance(train, Sampler) else model.network
    settings = model.header.spec.settings
    return EagerEngine(network, model.task, settings.optim, precision or settings.train.precision)


def choose_engine(
    model: Model, train: BatchSource, val: BatchSource, device: torch.device, kept: EngineChoice | None = None
) -> tuple[EagerEngine, EngineChoice]:
    """`kept` is this run's earlier choice in the same environment. It stands without another comparison,
    whose outcome would depend on the step at which the run was stopped.
    """
    capturer = capturer_for(device)
    if capturer is None:
        return make_engine(model, train), EngineChoice()
    choice = _check_triton(model, device) or kept or _first_choice(model, train, val)
    if choice.kernels_refused:
        _switch("torch", model, train, val)
    if choice.name == "captured":
        try:
            engine = _captured(model, train, val, capturer, compare=kept is None)
        except Disagreement as error:
            choice = EngineChoice(reason=str(error), fell_back=True)
        except Exception as error:  # a fault that is not the capture's will show again in the eager step
            choice = EngineChoice(reason=f"the step cannot be captured: {_summary(error)}", fell_back=True)
        else:
            log.info("Engine: captured, at %d padded sizes", len(engine.steps.padder.sizes))
            return engine, choice
    (log.warning if choice.fell_back else log.info)("Engine: %s, since %s", choice.title, choice.reason)
    return make_engine(model, train), choice


def _first_choice(model: Model, train: BatchSource, val: BatchSource) -> EngineChoice:
    backend = model.header.spec.settings.train.backend
    if backend != "auto":
        return EngineChoice(reason=f"train.backend is {backend!r}")
    if fault := _check_kernels(model, train):
        return fault
    reason = why_eager(model.network, train, val)
    if not reason and (loss := model.task.own_loss):
        reason = f"the loss {loss.request} gets its rows without gaps or padding, which a capture cannot drop"
    return EngineChoice(reason=reason) if reason else EngineChoice("captured")


def why_eager(network: Network, train: BatchSource, val: BatchSource) -> str | None:
    if isinstance(train, Sampler):
        return "a sampler draws its batches on the host"
    if isinstance(train, PairBatches):
        return "links and their negatives are drawn on the host"
    if not all(isinstance(each, WholeGraphs) and isinstance(each.graphs, Resident) for each in (train, val)):
        return "the data is streamed; see data.max_memory"
    for module in network.modules():
        if isinstance(module, (Network, Layer)) and not module.accepts_padding:
            return f"{type(module).__name__} does not accept padded batches"
    return None


def _switch(backend: Backend, model: Model, *sources: BatchSource) -> None:
    use_backend(model.network, backend)
    for source in sources:
        switch_backend(source, backend)


def _check_triton(model: Model, device: torch.device) -> EngineChoice | None:
    """On a resume too, since the operations would otherwise turn to the reference in silence."""
    needed = device.type == "cuda" and model.header.spec.settings.train.backend == "auto"
    cause = why_no_triton(device) if needed else None
    return _without_kernels(f"Triton does not work: {cause}") if cause else None


def _check_kernels(model: Model, train: BatchSource) -> EngineChoice | None:
    try:
        expected = _first_step("torch", model, train)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        return EngineChoice(
            reason="the reference step does not fit in memory, so nothing is checked", fell_back=True
        )
    try:
        found = difference(_first_step("auto", model, train), expected)
        reason = found and f"the kernels differ from the reference: {found}"
    except Exception as error:
        reason = f"the kernels cannot run: {_summary(error)}"
    return _without_kernels(reason) if reason else None


def _without_kernels(reason: str) -> EngineChoice:
    return EngineChoice(reason=reason, fell_back=True, kernels_refused=True)


def _first_step(backend: Backend, model: Model, train: BatchSource) -> Tensors:
    _switch(backend, model, train)
    try:
        with _sampler_untouched(train):
            return rehearse(make_engine(model, train, "float32"), next(train.epoch()))
    finally:
        _switch("auto", model, train)


@contextmanager
def _sampler_untouched(train: BatchSource) -> Iterator[None]:
    state = snapshot(train.state()) if isinstance(train, Sampler) else {}
    try:
        yield
    finally:
        if isinstance(train, Sampler):
            train.restore(state)


def _captured(
    model: Model, train: BatchSource, val: BatchSource, capturer: Capturer, *, compare: bool
) -> CapturedEngine:
    assert isinstance(train, WholeGraphs) and isinstance(val, WholeGraphs)
    engine = CapturedEngine(model, train, val, capturer)
    if compare:
        # Only now, so that a layer which has kept something of the captured batch is found out.
        _check_padding(model, train)
        _check_replays(engine, val)
    return engine


def _check_padding(model: Model, train: WholeGraphs) -> None:
    """On half a batch at the largest size, since much padding shows a leak best."""
    padder, engine = padder_for(train), make_engine(model, train, "float32")
    members = padder.typical[: max(len(padder.typical) // 2, _FEWEST_COMPARED)]
    size = padder.sizes[-1]
    padded = padder.assemble(padder.plan([members], size)[0].row, size)
    _expect(
        "padding changes the step", rehearse(engine, padded), rehearse(engine, train.graphs.gather(members))
    )


def _check_replays(engine: CapturedEngine, val: WholeGraphs) -> None:
    """Steps were captured on padding alone, so whatever was baked in then is wrong for real graphs."""
    padder = engine.steps.padder
    for size in padder.sizes:
        (planned,) = padder.plan([padder.typical], size)
        expected = rehearse(engine, padder.assemble(planned.row, size), dropout=True)
        _expect("a replay differs from the eager step", rehearse(engine, planned, dropout=True), expected)
    ours, theirs = (
        {f"the {level} output": rows for level, rows in outputs.items()}
        for outputs in (engine.validation_outputs(), run_over(engine.network, val)[0])
    )
    _expect("replayed validation differs from the eager one", ours, theirs)


def _expect(what: str, found: Tensors, expected: Tensors) -> None:
    if detail := difference(found, expected):
        raise Disagreement(f"{what}: {detail}")


def _summary(error: BaseException) -> str:
    """A failure within a capture is followed by one at its end, which says less."""
    while "previous error during capture" in str(error) and error.__context__:
        error = error.__context__
    first_line = str(error).strip().partition("\n")[0]
    return "out of memory" if is_out_of_memory(error) else f"{type(error).__name__}: {first_line}"
