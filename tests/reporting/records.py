"""Run folders written directly, without training."""

from pathlib import Path

import msgspec

from gnnkit.core.files import write_json
from gnnkit.core.ids import id_of
from gnnkit.core.runs import Environment, Epoch, Failure, RunFolder, RunInfo, RunResult
from gnnkit.core.spec import DatasetRef, ModelRef, RunSpec, Search, Settings

SEEDS = (41, 95, 12, 35, 7, 8, 9, 10, 11, 13)


def make_spec(
    model="gcn", seed=41, *, dataset="zinc", version=None, data_notes=(), source=None, changes=None, **others
):
    sections = {"model": {}, "optim": {}, "train": {}, "data": {}}
    for key, value in (changes or {}).items():
        section, *arguments, name = key.split(".")
        (sections[section].setdefault("args", {}) if arguments else sections[section])[name] = value
    return RunSpec(
        dataset=DatasetRef(dataset, id_of(version or dataset), tuple(data_notes)),
        model=ModelRef(model, source_id=source and id_of(source)),
        settings=msgspec.convert(sections, Settings),
        seed=seed,
        changes=changes or {},
        **others,
    )


def machine(hardware="a processor", threads=1):
    return Environment("cpu", hardware, threads, "Linux", {})


def _info(spec, params=100_000, metric="mae"):
    return RunInfo(
        run_id=spec.run_id,
        config_id=spec.config_id,
        spec=spec,
        settings=spec.settings.flat(),
        environment=machine(),
        params=params,
        metric=metric,
    )


def _write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.encode(value))


def write_result(spec, test, *, root="runs", params=100_000, metric="mae", curve=None, **others):
    """Only `result.json`; and with `curve`, the validation scores by epoch, `history.json` too."""
    folder = RunFolder.of(spec, Path(root))
    fields = {
        "epochs": len(curve) if curve else 100,
        "best_epoch": 1,
        "stopped_by": "train.epochs",
        "val": test,
        "test": test,
        "val_last_epoch": test,
        "test_last_epoch": test,
        "seconds_per_epoch": 2.0,
        "weights_id": "",
        "checkpoints": {},
    }
    record = msgspec.structs.asdict(_info(spec, params, metric))
    _write(folder.result_file, RunResult(**record | fields | others))
    if curve:
        write_history(folder, curve)
    return folder


def write_history(folder, curve):
    _write(folder.history_file, [Epoch(i, 1e-3, 1 / i, 2 / i, val, 2.0) for i, val in enumerate(curve, 1)])


def write_unfinished(spec, failure=None, *, root="runs"):
    folder = RunFolder.of(spec, Path(root))
    write_json(folder.info_file, _info(spec))
    if failure:
        write_json(folder.failure_file, Failure(failure))
    return folder


def write_row(model, scores, *, result=None, **spec):
    """A run for each score. `result` holds the arguments of `write_result`."""
    return [
        write_result(make_spec(model, seed, **spec), score, **result or {})
        for seed, score in zip(SEEDS, scores, strict=False)
    ]


def write_search(model, vals, scores, *, metric="mae", search_id="id", **spec):
    """The final runs of a search whose trial N had the rate N / 10 and the validation score `vals[N - 1]`."""
    best = (min if metric == "mae" else max)(val for val in vals if val is not None)
    trial, space = vals.index(best) + 1, {"optim.lr": {"log": [0.1, 1.0]}}
    point = {"optim.lr": trial / 10}
    for seed, score in zip(SEEDS, scores, strict=False):
        search = Search(search_id, seed, space, True, "tpe", trial, len(vals), tuple(vals), point)
        write_result(
            make_spec(model, seed, changes=point, search=search, **spec), score, val=best, metric=metric
        )
