"""Copies finished runs to an MLflow store, through MLflow's client."""

import os
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from gnnkit.core.errors import InputError
from gnnkit.core.ids import id_of
from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder, RunResult
from gnnkit.core.settings import format_setting
from gnnkit.core.text import counted
from gnnkit.experiment.protocols import Finished

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Run

# A run that was trained again, on other hardware, has the same id and other scores.
_IDENTITY = ("gnnkit.run_id", "gnnkit.weights_id")
_LONGEST_KEY = 240


def export_runs(runs: Sequence[Finished], store: str) -> None:
    """`store` is a tracking URI or a SQLite file. A run that is there already is not added again."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    try:
        from mlflow import MlflowClient, MlflowException
    except ImportError as error:
        raise InputError("--mlflow needs a package: pip install mlflow-skinny") from error
    from sqlalchemy.exc import SQLAlchemyError

    if not runs:
        raise InputError("no run is finished, so there is nothing to export to MLflow")
    experiments = defaultdict(list)
    for folder, result in runs:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or f"gnnkit-{result.spec.dataset.name}"
        experiments[name].append((folder, result))
    shown = re.sub(r"//[^/]*@", "//", store)  # without a password
    try:
        client = MlflowClient(_tracking_uri(store))
        added = sum(_export_experiment(client, name, own) for name, own in experiments.items())
    except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
        cause = str(error).partition("\n")[0].replace(store, shown)
        raise InputError(f"cannot export to MLflow: {cause}", path=shown) from error
    log.info("Exported %s to MLflow at %s; %d were there", counted(added, "run"), shown, len(runs) - added)


def _tracking_uri(store: str) -> str:
    """A SQLite file is opened here first, since MLflow would try a bad one for a hundred seconds."""
    from sqlalchemy import URL, make_url

    if store.startswith("sqlite:///"):
        file = Path(make_url(store).database or "")
    elif "://" not in store and store.endswith((".db", ".sqlite")):
        file = Path(store).expanduser().absolute()
        store = str(URL.create("sqlite", database=str(file)))
    else:
        return store
    file.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA schema_version")
    return store


def _export_experiment(client: "MlflowClient", name: str, runs: Sequence[Finished]) -> int:
    """How many were new to it."""
    experiment = client.get_experiment_by_name(name)
    experiment_id = experiment.experiment_id if experiment else client.create_experiment(name)
    there = {tuple(map(run.data.tags.get, _IDENTITY)): run for run in _runs_in(client, experiment_id)}
    added = 0
    for folder, result in runs:
        tags = _tags(folder, result)
        if (run := there.get(tuple(map(tags.get, _IDENTITY)))) is None:
            run = client.create_run(experiment_id, _milliseconds(result.start_time), tags)
            added += 1
        _complete(client, run, folder, result, tags)
    return added


def _runs_in(client: "MlflowClient", experiment_id: str) -> Iterator["Run"]:
    yield from (page := client.search_runs([experiment_id]))
    while page.token:
        yield from (page := client.search_runs([experiment_id], page_token=page.token))


def _complete(
    client: "MlflowClient", run: "Run", folder: RunFolder, result: RunResult, tags: dict[str, str]
) -> None:
    """An earlier export may have been cut short, have had a record without curves, or another label."""
    from mlflow.entities import Param, RunTag

    metrics, run_id = _metrics(folder, result), run.info.run_id
    whole = run.data.metrics if run.info.status == "FINISHED" else {}
    if missing := [each for each in metrics if each.key not in whole]:
        params = _params(result)
        named = [Param(key, format_setting(params[name])) for name, key in _keys(params).items()]
        client.log_batch(run_id, missing, named)
        client.set_terminated(run_id, end_time=max(each.timestamp for each in metrics))
    if changed := [RunTag(key, value) for key, value in tags.items() if run.data.tags.get(key) != value]:
        client.log_batch(run_id, tags=changed)


def _tags(folder: RunFolder, result: RunResult) -> dict[str, str]:
    spec = result.spec
    place = f"trial {spec.search.trial}" if spec.search and spec.is_selection else f"seed {spec.seed}"
    fold = f" fold {spec.fold}" if spec.folds > 1 else ""
    tags = {
        "mlflow.runName": f"{spec.label or spec.model.name} {place}{fold}",
        "gnnkit.run_id": result.run_id,
        "gnnkit.weights_id": result.weights_id,
        "gnnkit.row_id": spec.row_id,
        "gnnkit.content_id": spec.dataset.content_id,
        "gnnkit.role": "trial" if spec.is_selection else "run",
        "gnnkit.path": str(folder.path.absolute()),
        "gnnkit.tag": folder.tag(),
    }
    return {key: value for key, value in tags.items() if value is not None}


def _params(result: RunResult) -> dict[str, object]:
    spec = result.spec
    names = {"dataset": spec.dataset.name, "model": spec.model.name, "recipe": spec.recipe}
    run = {"protocol": spec.protocol, "seed": spec.seed, "fold": spec.fold, "params": result.params}
    return result.settings | names | run


def _metrics(folder: RunFolder, result: RunResult) -> list["Metric"]:
    """Curves by epoch, and each score at the epoch that it is of."""
    from mlflow.entities import Metric

    timed, metric = result.timed(folder.history()), result.metric
    ended = timed[-1][1] if timed else result.start_time
    points = [
        (name, value, time, epoch.epoch)
        for epoch, time in timed
        for name, value in epoch.curves(metric).items()
    ]
    at_best = {"best_val": result.val, "test": result.test}
    at_best |= {f"test_by_target/{name}": value for name, value in result.test_details.items()}
    for step, scores in (
        (result.best_epoch, at_best),
        (result.epochs, {"test_last_epoch": result.test_last_epoch}),
    ):
        points += [
            (f"{metric}/{name}", each, ended, step) for name, each in scores.items() if each is not None
        ]
    keys = _keys(name for name, *_ in points)
    return [Metric(keys[name], value, _milliseconds(time), step) for name, value, time, step in points]


def _keys(names: Iterable[str]) -> dict[str, str]:
    """Each name in the characters that MLflow takes. Names that differ keep keys that differ."""
    plain = {
        name: "/".join(
            re.sub(r"[^\w. -]|^[. ]|[. ]$", "_", part) or "_" for part in name[:_LONGEST_KEY].split("/")
        )[:_LONGEST_KEY]
        for name in set(names)
    }
    uses = Counter(plain.values())
    return {name: key if uses[key] == 1 else f"{key}-{id_of(name)[:8]}" for name, key in plain.items()}


def _milliseconds(seconds: float) -> int:
    return round(1000 * seconds)
