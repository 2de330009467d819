"""Chooses a run's engine: the fastest that can be built, and that agrees with the eager reference."""

from functools import partial

import torch
from msgspec import structs

from gnnkit.batching.batch import BatchSource
from gnnkit.batching.links import PairBatches
from gnnkit.batching.parts import switch_backend
from gnnkit.batching.samplers.sampler import Sampler
from gnnkit.batching.whole import Resident, WholeGraphs
from gnnkit.core.progress import log
from gnnkit.core.runs import EngineChoice, Fusion
from gnnkit.core.spec import Backend
from gnnkit.models.fitting.one_graph import NodeEmbeddings
from gnnkit.models.network import Network
from gnnkit.models.plugins.fusion import use_fusion
from gnnkit.nn import Layer
from gnnkit.nn.modules import use_backend
from gnnkit.ops.dispatch import why_no_triton
from gnnkit.training.checkpoint import Tensors
from gnnkit.training.engines.captured import CapturedEngine, padder_for
from gnnkit.training.engines.cuda_graphs import Capturer, capturer_for
from gnnkit.training.engines.dry_run import (
    Unchecked,
    difference,
    rehearse,
    sampler_untouched,
    summary,
    why_not,
)
from gnnkit.training.engines.eager import EagerEngine, make_engine, run_over
from gnnkit.training.engines.fusing import may_fuse, why_unfused
from gnnkit.training.model import Model

# Batch norm over fewer graphs magnifies rounding.
_FEWEST_COMPARED = 16


class Disagreement(Exception):
    pass


def choose_engine(
    model: Model,
    train: BatchSource,
    val: BatchSource,
    device: torch.device,
    earlier: EngineChoice | None = None,
    *,
    is_elsewhere: bool = False,
) -> tuple[EagerEngine, EngineChoice]:
    """`earlier` is this run's choice before it was stopped. In the same environment it stands without another
    comparison, whose outcome would depend on the step. A run that began unfused stays so in any.
    """
    capturer, kept = capturer_for(device), None if is_elsewhere else earlier
    choice = EngineChoice()
    if capturer is not None:
        choice = _check_triton(model, device) or kept or _first_choice(model, train, val)
    if choice.kernels_refused:
        _switch("torch", model, train, val)
    elif earlier and (kept or not earlier.fusion):
        choice = structs.replace(choice, fusion=earlier.fusion, why_unfused=earlier.why_unfused)
    elif may_fuse(model):
        fusion: Fusion = "maps" if capturer else "kernels"
        why = why_unfused(fusion, model, train)
        choice = structs.replace(choice, fusion=None if why else fusion, why_unfused=why)
        if why:
            log.warning("Training without fusion, since %s", why)
    use_fusion(model.network, choice.fusion)
    if capturer is None:
        return make_engine(model, train), choice
    if choice.name == "captured":
        try:
            engine = _captured(model, train, val, capturer, compare=kept is None)
        except Disagreement as error:
            reason = str(error)
        except Exception as error:  # a fault that is not the capture's will show again in the eager step
            reason = f"the step cannot be captured: {summary(error)}"
        else:
            log.info("Engine: captured, at %d padded sizes", len(engine.steps.padder.sizes))
            return engine, choice
        choice = structs.replace(choice, name="eager", reason=reason, fell_back=True)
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
        if isinstance(module, NodeEmbeddings):
            return "model.node_embeddings has no rows for padding"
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
        reason = why_not(
            "the kernels", *(partial(_first_step, each, model, train) for each in ("auto", "torch"))
        )
    except Unchecked as error:
        return EngineChoice(reason=str(error), fell_back=True)
    return _without_kernels(reason) if reason else None


def _without_kernels(reason: str) -> EngineChoice:
    return EngineChoice(reason=reason, fell_back=True, kernels_refused=True)


def _first_step(backend: Backend, model: Model, train: BatchSource) -> Tensors:
    _switch(backend, model, train)
    try:
        with sampler_untouched(train):
            return rehearse(make_engine(model, train, "float32"), next(train.epoch()))
    finally:
        _switch("auto", model, train)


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
