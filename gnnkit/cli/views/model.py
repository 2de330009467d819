"""What `info` prints for a model and for a run."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from rich.table import Table

from gnnkit.cli.views.output import facts, format_score, metric_title, show, show_json
from gnnkit.core.ids import short
from gnnkit.core.runs import RunFolder, RunResult
from gnnkit.core.settings import format_setting
from gnnkit.core.spec import Published
from gnnkit.core.text import printable
from gnnkit.plugins.kept import kept_plugins, why_stale, write_sources
from gnnkit.recipes.catalog import ModelEntry

if TYPE_CHECKING:
    from gnnkit.experiment.describe import ModelDescription


def show_entry(entry: ModelEntry, *, as_json: bool) -> None:
    described = {"model": entry.name, "description": entry.description, "targets": entry.levels}
    if as_json:
        show_json(described)
    else:
        show(_facts({key: format_setting(value) for key, value in described.items()}))
        show("", "Add --dataset to see its settings and its number of parameters.")


def show_model(model: "ModelDescription", *, as_json: bool) -> None:
    if as_json:
        show_json(model)
        return
    summary = {"model": model.model, "dataset": model.dataset, "parameters": f"{model.params:,}"}
    summary |= {"metric": model.metric} | _published(model.published)
    summary |= {"caveat": "; ".join(model.caveats)} if model.caveats else {}
    show(_facts(summary), "", _settings(model.settings, model.changes))


def show_run(run: RunFolder, *, verify: bool, as_json: bool) -> None:
    info, tag, stale = run.record(), run.tag(), why_stale(run)
    state = "finished" if run.finished else run.why_unfinished()
    if verify and isinstance(info, RunResult):
        run.verify_checkpoints(info)
    if as_json:
        standing = {"path": run.path, "state": state, "tag": tag, "stale": stale is not None}
        show_json({**standing, **msgspec.structs.asdict(info), "history": run.history()})
        return
    spec, environment = info.spec, info.environment
    summary = {
        "run": str(run.path),
        "state": f"{state}; stale, as {stale}" if stale else state,
        "tag": tag or "",
        "started": info.started or "",
        "model": f"{spec.model.name}, {info.params:,} parameters",
        "plug-ins": ", ".join(plugin.name for plugin in kept_plugins(run)),
        "dataset": f"{spec.dataset.name}@{short(spec.dataset.content_id)}",
        "protocol": f"{spec.protocol}, seed {spec.seed}, fold {spec.fold}",
        "hardware": f"{environment.hardware} ({environment.device}), threads: {environment.threads}",
        "versions": ", ".join(f"{name} {version}" for name, version in environment.versions.items()),
        "epochs": str(len(run.history())),
    }
    if isinstance(info, RunResult):
        summary["epochs"] = f"{info.epochs} of {info.seconds_per_epoch:.3g} s, ended by {info.stopped_by}"
        summary[f"val {metric_title(info.metric, info.positive)}"] = (
            f"{format_score(info.val, info.metric)} at epoch {info.best_epoch}"
        )
        if not spec.is_selection:
            test, last = (format_score(v, info.metric) for v in (info.test_at(), info.test_at("last")))
            summary[f"test {metric_title(info.metric, info.positive)}"] = (
                f"{test} at that epoch, {last} at the last"
            )
        summary |= _published(spec.published) | {"weights": short(info.weights_id)}
    summary = {name: text for name, text in summary.items() if text}
    show(_facts(summary), "", _settings(info.settings, spec.changes))


def show_source(run: RunFolder, folder: Path, *, as_json: bool) -> None:
    files, names = write_sources(run, folder)
    if as_json:
        show_json({"path": run.path, "files": files, "plugins": names})
        return
    by_file = {name.rpartition(":")[0]: name for name in reversed(names)}
    flags = [word for name in reversed(by_file.values()) for word in ("--model", name)]
    show(*(f"Wrote {printable(str(file))}" for file in files))
    show(f"To score the run with it: {printable(shlex.join(['gnnkit', 'eval', str(run.path), *flags]))}")


def _facts(lines: Mapping[str, str]) -> Table:
    return facts({printable(name): printable(text) for name, text in lines.items()})


def _published(published: Published | None) -> dict[str, str]:
    if published is None:
        return {}
    return {"published": f"{published.text()} at the {published.rule} epoch ({published.source})"}


def _settings(settings: Mapping[str, object], changes: Mapping[str, object]) -> Table:
    marks = dict.fromkeys(changes, "  (changed)")
    return _facts({key: format_setting(value) + marks.get(key, "") for key, value in settings.items()})
