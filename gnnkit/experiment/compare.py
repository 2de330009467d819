"""`gnnkit diff`: how two runs differ in settings, source and scores. It needs no torch."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path

from gnnkit.core.folders import PathLike
from gnnkit.core.ids import short
from gnnkit.core.runs import RunFolder, RunResult, one_run
from gnnkit.plugins.kept import kept_plugins, kept_texts

Pairs = dict[str, tuple[object, object]]

_SCORES = ("metric", "val", "test", "test_last_epoch", "epochs", "best_epoch", "seconds_per_epoch")


@dataclass(frozen=True)
class Comparison:
    runs: tuple[Path, Path]
    settings: Pairs  # those that differ, the model, the data and the seed among them
    environment: Pairs  # likewise
    scores: Pairs  # all of them; None for a run that is not finished
    source: str  # a unified diff of the plug-ins' files


def compare(first: PathLike, second: PathLike) -> Comparison:
    a, b = one_run(first), one_run(second)
    return Comparison(
        (a.path, b.path),
        _differing(_settings(a), _settings(b)),
        _differing(_environment(a), _environment(b)),
        _paired(_scores(a), _scores(b)),
        _source_diff(_texts(a), _texts(b)),
    )


def _paired(a: Mapping[str, object], b: Mapping[str, object]) -> Pairs:
    return {key: (a.get(key), b.get(key)) for key in {**a, **b}}


def _differing(a: Mapping[str, object], b: Mapping[str, object]) -> Pairs:
    return {key: (ours, theirs) for key, (ours, theirs) in _paired(a, b).items() if ours != theirs}


def _settings(run: RunFolder) -> dict[str, object]:
    info = run.record()
    spec = info.spec
    return {
        "tag": run.tag(),
        "model": spec.model.name,
        "dataset": f"{spec.dataset.name}@{short(spec.dataset.content_id)}",
        "protocol": spec.protocol,
        "seed": spec.seed,
        "fold": spec.fold,
        "model.network": spec.model.network,
        # The spec supplies the settings that are newer than the run.
        **(spec.settings.flat() | info.settings),
        **{f"hash of {plugin.name}": short(plugin.source_id) for plugin in kept_plugins(run)},
    }


def _environment(run: RunFolder) -> dict[str, object]:
    info = run.record()
    return {key: value for key, value in info["environment"].items() if key != "versions"} | {
        "engine": info.engine.title,
        **info.environment.versions,
    }


def _scores(run: RunFolder) -> dict[str, object]:
    info = run.record()
    weights = short(info.weights_id) if isinstance(info, RunResult) else None
    return {"params": info.params, **{key: getattr(info, key, None) for key in _SCORES}, "weights": weights}


def _texts(run: RunFolder) -> dict[str, list[str]]:
    texts: dict[str, list[str]] = {}
    for plugin in kept_plugins(run):
        for place, text in kept_texts(run, plugin).items():
            lines = decode_source(text).splitlines()
            texts[place if texts.get(place, lines) == lines else f"{place} of {plugin.name}"] = lines
    return texts


def _source_diff(a: dict[str, list[str]], b: dict[str, list[str]]) -> str:
    only_a, only_b = [place for place in a if place not in b], [place for place in b if place not in a]
    # A file that was copied and then edited is compared with its original.
    pairs = [(only_a[0], only_b[0])] if len(only_a) == len(only_b) == 1 else []
    pairs = [(place, place) for place in a | b if not pairs or place not in pairs[0]] + pairs
    return "\n".join(
        line
        for old, new in pairs
        for line in difflib.unified_diff(a.get(old, []), b.get(new, []), f"a/{old}", f"b/{new}", lineterm="")
    )
