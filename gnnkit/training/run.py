"""Takes one run from its spec, or from where it was stopped, to its result."""

from datetime import UTC, datetime
from functools import partial
from math import isfinite
from pathlib import Path
from statistics import median

import msgspec
import torch

from gnnkit.batching.batch import BatchSource
from gnnkit.batching.inputs import badly_scaled
from gnnkit.batching.parts import Parts, switch_backend
from gnnkit.batching.samplers.sampler import Sampler
from gnnkit.batching.whole import WholeGraphs
from gnnkit.core.errors import InputError, RunFailed
from gnnkit.core.files import sole_writer, write_json
from gnnkit.core.ids import file_checksum
from gnnkit.core.progress import log
from gnnkit.core.runs import EngineChoice, Environment, Failure, RunFolder, RunInfo, RunResult, Which
from gnnkit.core.seeds import derive_seed
from gnnkit.core.spec import RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.files.tensorboard import CurveLog
from gnnkit.plugins.finding import Plugins, plugins_in
from gnnkit.plugins.kept import keep_plugins
from gnnkit.training.caveats import ignored_edge_weights, is_benchmark
from gnnkit.training.checkpoint import Position, Tensors, load_checkpoint, save_checkpoint, tensors_id
from gnnkit.training.engines.eager import score
from gnnkit.training.engines.selection import choose_engine
from gnnkit.training.fine_tuning import EarlierModel
from gnnkit.training.loop import Trainer
from gnnkit.training.memory import advice_for_loading, advice_for_steps, explaining_memory
from gnnkit.training.model import Model, new_model
from gnnkit.training.precision import check_precision
from gnnkit.training.runtime import describe_environment, repeatable, seed_torch, useful_threads
from gnnkit.training.schedule import Schedule
from gnnkit.training.shorter_runs import shorter_run

_CHECKPOINTS: tuple[Which, ...] = ("best", "last")


def execute(
    spec: RunSpec,
    folder: RunFolder,
    dataset: Dataset,
    device: torch.device,
    threads: int | None = None,
    plugins: Plugins = (),
    init_from: Path | None = None,
    tag: str | None = None,
    tensorboard: Path | None = None,
) -> RunResult:
    check_precision(spec.settings.train.precision, device)
    dataset.verify_once()
    earlier = EarlierModel(init_from, spec) if spec.settings.train.init_from else None
    plugins = plugins_in(spec, plugins)
    parts = (earlier.parts_of if earlier else Parts)(dataset, spec, device, plugins=plugins)
    with explaining_memory(device, advice_for_loading()):
        train, statistics = parts.for_training()
        val = parts.for_scoring("val")
        # Built before the folder is, so that settings which cannot work leave nothing behind.
        build = earlier.new_model if earlier else new_model
        model = build(spec, parts.schema, statistics, device, plugins)
    advice = advice_for_steps(spec.settings.train, len(train.graphs) if isinstance(train, WholeGraphs) else 1)
    with sole_writer(folder.path):
        if folder.finished:
            return folder.result()
        keep_plugins(folder, plugins)
        if tag is not None:
            folder.set_tag(tag)
        info, notes = _open_info(folder, model, parts, device, threads, useful_threads(dataset, spec))
        caveats = (
            []
            if is_benchmark(dataset)
            else [*badly_scaled(parts.schema, statistics.inputs, spec.settings.data)]
        )
        _warn(caveats)
        try:
            with repeatable(device, info.environment.threads), explaining_memory(device, advice):
                resumed = _resumed(folder, info, notes, model, train, val, device)
                trainer, engine = resumed or _started(model, train, val, device)
                if not resumed and engine != info.engine:
                    info = msgspec.structs.replace(info, engine=engine)
                    write_json(folder.info_file, info)
                curves = CurveLog(tensorboard, info) if tensorboard else None
                trainer.fit(train, val, partial(_save, folder, model, trainer, train, curves))
                if not is_benchmark(dataset):
                    caveats += _warn(ignored_edge_weights(model, dataset.schema, val))
                reached = trainer.position, trainer.schedule, trainer.best
                del train, val, trainer, resumed  # the test split may need their memory
                test = None if spec.is_selection else parts.for_scoring("test")
                if test is not None and engine.kernels_refused:
                    switch_backend(test, "torch")
                result = _conclude(folder, info, model, *reached, test)
        except RunFailed as error:
            write_json(folder.failure_file, Failure.of(error))
            raise RunFailed(f"{folder.path}: {error}") from error
        result = msgspec.structs.replace(result, caveats=tuple(caveats))
        write_json(folder.result_file, result)
    return result


def _warn(caveats: list[str]) -> list[str]:
    for caveat in caveats:
        log.warning("%s", caveat)
    return caveats


def _open_info(
    folder: RunFolder,
    model: Model,
    parts: Parts,
    device: torch.device,
    threads: int | None,
    usual_threads: int,
) -> tuple[RunInfo, tuple[str, ...]]:
    """Write `run.json`; or, for a run with saved work, read it and say what has changed since."""
    spec = model.header.spec
    folder.failure_file.unlink(missing_ok=True)
    if folder.checkpoint_file("last").exists() or folder.history_file.exists():
        info = folder.info()
        if threads not in (None, info.environment.threads):
            log.warning("Keeping the %d threads that this run began with.", info.environment.threads)
        notes = _differences(info.environment, describe_environment(device, info.environment.threads))
        for note in notes:
            log.warning("%s %s", folder.path, note)
        return info, notes
    info = RunInfo(
        run_id=spec.run_id,
        config_id=spec.config_id,
        spec=spec,
        settings=model.settings,
        environment=describe_environment(device, threads or usual_threads),
        params=model.params,
        metric=model.task.metric.name,
        positive=model.task.positive,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        higher_is_better=model.task.metric.higher_is_better if model.task.metric.is_users else None,
        preprocessing=parts.preprocessed.seconds,
    )
    shorter = shorter_run(spec, folder, info.environment, model.task.metric)
    if shorter:
        earlier = shorter.result()
        info = msgspec.structs.replace(info, engine=earlier.engine, continued_from=earlier.run_id)
    write_json(folder.info_file, info)
    log.info(
        "Training %s parameters in %s (threads: %d)",
        f"{model.params:,}",
        folder.path,
        info.environment.threads,
    )
    if shorter:
        log.info("Its first epochs are those of %s", shorter.path)
        header, tensors = load_checkpoint(shorter.checkpoint_file("last"))
        save_checkpoint(folder.checkpoint_file("last"), msgspec.structs.replace(header, spec=spec), **tensors)
    return info, ()


def _differences(then: Environment, now: Environment) -> tuple[str, ...]:
    before, after = ({"hardware": each.hardware, **each.versions} for each in (then, now))
    changed = [f"{key} {after[key]}, not {before.get(key)}" for key in after if after[key] != before.get(key)]
    return (f"was resumed on {'; '.join(changed)}, so it may not repeat bit for bit",) if changed else ()


def _started(
    model: Model, train: BatchSource, val: BatchSource, device: torch.device
) -> tuple[Trainer, EngineChoice]:
    spec = model.header.spec
    seed_torch(derive_seed(spec.seed, "prepare"), device)
    model.network.prepare(train, val, spec.seed)
    engine, chosen = choose_engine(model, train, val, device)
    return Trainer(spec, model.network, engine, Position(), {}), chosen


def _resumed(
    folder: RunFolder,
    info: RunInfo,
    changes: tuple[str, ...],
    model: Model,
    train: BatchSource,
    val: BatchSource,
    device: torch.device,
) -> tuple[Trainer, EngineChoice] | None:
    """`changes` are those of the environment since `info` was written."""
    path = folder.checkpoint_file("last")
    if not path.exists():
        if folder.history_file.exists():
            raise InputError(
                "the checkpoint is missing; move the run's folder away to start again", path=path
            )
        return None
    header, tensors = load_checkpoint(path)
    if header.position is None or header.spec.run_id != model.header.spec.run_id:
        raise InputError("this is not the last checkpoint of this run", path=path)
    model.network.load_state_dict(tensors["weights"])
    if isinstance(train, Sampler):
        train.restore(tensors.get("sampler", {}))
    engine, chosen = choose_engine(model, train, val, device, info.engine, is_elsewhere=bool(changes))
    engine.restore_optimiser(tensors["optimiser"])
    if chosen.title != info.engine.title:
        because = f", since {chosen.reason}" if chosen.reason else ""
        changes += (f"was resumed with its engine {chosen.title}, not {info.engine.title}{because}",)
        log.warning("%s %s", folder.path, changes[-1])
    header.position.notes += [note for note in changes if note not in header.position.notes]
    log.info("Resuming %s after epoch %d", folder.path, len(header.position.history))
    return Trainer(model.header.spec, model.network, engine, header.position, tensors["best"]), chosen


def _save(
    folder: RunFolder, model: Model, trainer: Trainer, train: BatchSource, curves: CurveLog | None
) -> None:
    """`last` holds the best weights too, so that one rename saves all that a resume needs."""
    save_checkpoint(
        folder.checkpoint_file("last"),
        msgspec.structs.replace(model.header, position=trainer.position),
        weights=model.network.state_dict(),
        best=trainer.best,
        optimiser=trainer.engine.optimiser_state(),
        sampler=train.state() if isinstance(train, Sampler) else {},
    )
    write_json(folder.history_file, trainer.position.history)
    if curves:
        curves.update(trainer.position.history)


def _conclude(
    folder: RunFolder,
    info: RunInfo,
    model: Model,
    position: Position,
    schedule: Schedule,
    best: Tensors,
    test: BatchSource | None,
) -> RunResult:
    history = position.history
    at_last = at_best = None
    if test is not None:
        at_last = score(model.network, model.task, test)
        model.network.load_state_dict(best)
        at_best = at_last if schedule.best_epoch == len(history) else score(model.network, model.task, test)
        if not (isfinite(at_last.value) and isfinite(at_best.value)):
            raise RunFailed("the predictions for the test split are not finite")
    save_checkpoint(folder.checkpoint_file("best"), model.header, weights=best)
    return RunResult(
        **msgspec.structs.asdict(info),
        epochs=len(history),
        best_epoch=schedule.best_epoch,
        stopped_by=str(schedule.stopped_by),
        val=history[schedule.best_epoch - 1].val,
        test=at_best.value if at_best else None,
        val_last_epoch=history[-1].val,
        test_last_epoch=at_last.value if at_last else None,
        test_details=at_best.details if at_best else {},
        test_details_last_epoch=at_last.details if at_last else {},
        val_details=history[schedule.best_epoch - 1].val_details,
        val_balanced=history[schedule.best_epoch - 1].val_balanced,
        seconds_per_epoch=median(epoch.seconds for epoch in history),
        weights_id=tensors_id(best),
        checkpoints={path.name: file_checksum(path) for path in map(folder.checkpoint_file, _CHECKPOINTS)},
        notes=tuple(position.notes),
    )
