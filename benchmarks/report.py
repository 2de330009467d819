"""Times `gnnkit report` over 1,000 runs against loading their JSON files plus start-up.

    python benchmarks/report.py [--runs N]

Each side is a whole process, timed by CPU. The baseline starts the command line, finds every
`result.json` and parses it with `json`. The exit status is 1 if the table takes over 3 times as long.
"""

import argparse
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from gnnkit.cli.views.output import show, table
from gnnkit.core.ids import id_of
from gnnkit.core.runs import Environment, RunFolder, RunResult
from gnnkit.core.spec import DatasetRef, ModelRef, RunSpec, Settings

ROUNDS = 5
TARGET = 3
SEEDS, DEPTHS, MODELS = (41, 95, 12, 35), (2, 4, 8, 16, 32), 10

_BASELINE = """
import json, pathlib, sys
from gnnkit.cli.app import build_app
build_app()
results = [json.loads(path.read_bytes()) for path in pathlib.Path(sys.argv[1]).rglob("result.json")]
"""


def specs(count: int) -> list[RunSpec]:
    """A study of ten models, five depths and four seeds, on as many datasets as it takes."""
    study = [(f"model-{i}", depth, seed) for i in range(MODELS) for depth in DEPTHS for seed in SEEDS]
    made = []
    for number in range(count):
        dataset, (model, depth, seed) = f"dataset-{number // len(study)}", study[number % len(study)]
        sections = {"model": {"layers": depth}, "optim": {}, "train": {}, "data": {}}
        settings = msgspec.convert(sections, Settings)
        data = DatasetRef(dataset, id_of(dataset))
        made.append(RunSpec(data, ModelRef(model), settings, seed, changes={"model.layers": depth}))
    return made


def write_runs(count: int, runs_dir: Path) -> None:
    draw = random.Random(0)
    for spec in specs(count):
        scores = {
            name: draw.gauss(0.3, 0.02) for name in ("val", "test", "val_last_epoch", "test_last_epoch")
        }
        result = RunResult(
            run_id=spec.run_id,
            config_id=spec.config_id,
            spec=spec,
            settings=spec.settings.flat(),
            environment=Environment("cpu", "a processor", 1, "Linux", {}),
            params=100_000,
            metric="mae",
            epochs=200,
            best_epoch=150,
            stopped_by="optim.min_lr",
            seconds_per_epoch=draw.uniform(1, 9),
            weights_id=spec.run_id,
            checkpoints={},
            **scores,
        )
        folder = RunFolder.of(spec, runs_dir)
        folder.path.mkdir(parents=True)
        folder.result_file.write_bytes(msgspec.json.format(msgspec.json.encode(result)))


def cpu_seconds(arguments: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000)
    count = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        write_runs(count, Path(folder))
        commands = {
            "start-up and loading": ["-c", _BASELINE, folder],
            "report": ["-m", "gnnkit", "report", folder],
            "report --json": ["-m", "gnnkit", "report", folder, "--json"],
        }
        rounds = [[cpu_seconds(command) for command in commands.values()] for _ in range(ROUNDS)]
    seconds = [statistics.median(each) for each in zip(*rounds, strict=True)]
    results = table(f"{count:,} runs", "CPU s", "ratio")
    for name, each in zip(commands, seconds, strict=True):
        results.add_row(name, f"{each:.2f}", f"{each / seconds[0]:.2f}")
    show(results)
    sys.exit(0 if max(seconds) <= TARGET * seconds[0] else 1)


if __name__ == "__main__":
    main()
