"""Times whole epochs on a GPU in gnnkit, eager PyG and PyG under torch.compile.

    python -m benchmarks.gpu [pna gatedgcn-e gcn] [--gpu I] [--graphs 10000] [--rounds 5] [--out FILE.json]

The data is generated: random molecules of ZINC's sizes, trained on with ZINC's recipes. An epoch is
batching, training and validation, until the GPU has finished. All three run in float32 without TF32, and
after a warm-up they take turns. The exit status is 1 if gnnkit did not capture its step, or if it misses
a target on an H100. `--cpu` only tries this program out.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch_geometric.loader import DataLoader

from benchmarks.molecules import molecules
from benchmarks.training import in_pyg
from benchmarks.training.in_compiled_pyg import traceable
from benchmarks.training.peer import Inputs
from gnnkit.batching.parts import Parts
from gnnkit.cli.views.output import show, table
from gnnkit.core.errors import InputError
from gnnkit.core.files import write_json
from gnnkit.core.progress import stderr
from gnnkit.core.runs import EngineChoice
from gnnkit.core.spec import RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.experiment.plan import plan_runs
from gnnkit.training.checkpoint import Position
from gnnkit.training.engines.selection import choose_engine
from gnnkit.training.loop import Trainer
from gnnkit.training.model import new_model
from gnnkit.training.precision import tf32
from gnnkit.training.runtime import StopRequest, choose_device, describe_environment, repeatable

TARGETS = {"PyG": 5, "PyG, compiled": 2}
WARM_UP_EPOCHS = 2  # the compiler meets the short last batch in the first, and may compile again


class PygTraining(in_pyg.Training):
    """Workers collate into pinned memory, so that the GPU waits for the loader as little as it can."""

    def __init__(self, dataset: Dataset, spec: RunSpec, device: torch.device, workers: int) -> None:
        self.device, self.workers = device, workers
        super().__init__(dataset, dataset.split(), spec)
        self.network.to(device)  # the optimiser has no state yet, and its parameters move in place

    def loader(self, graphs: list[Any], size: int, shuffle: bool) -> Iterable[Any]:
        items, pinned = super().loader(graphs, size, shuffle).dataset, self.device.type == "cuda"
        workers = {"num_workers": self.workers, "persistent_workers": bool(self.workers)}
        return DataLoader(items, batch_size=size, shuffle=shuffle, pin_memory=pinned, **workers)

    def unpack(self, batch: Any) -> Inputs:
        return traceable(batch.to(self.device, non_blocking=True))

    def epoch(self) -> None:
        self.network.train()
        for batch in self.batches():
            self.step(batch)
        self.validate()


class GnnkitTraining:
    """The loop and the engine of `gnnkit train`."""

    def __init__(self, dataset: Dataset, spec: RunSpec, device: torch.device) -> None:
        parts, self.device = Parts(dataset, spec, device), device
        (self.train, statistics), self.val = parts.for_training(), parts.for_scoring("val")
        model = new_model(spec, parts.schema, statistics, device)
        with repeatable(device, threads=1):
            engine, self.choice = choose_engine(model, self.train, self.val, device)
        self.network, self.trainer = model.network, Trainer(spec, model.network, engine, Position(), {})

    def epoch(self) -> None:
        with repeatable(self.device, threads=1):
            self.trainer.take_epoch(self.train, self.val, StopRequest())


def seconds(work: Callable[[], None], device: torch.device) -> float:
    started = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - started


def spread(values: list[float]) -> str:
    return f"{median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


@dataclass
class Figures:
    engine: EngineChoice
    met_targets: bool
    start_up_seconds: dict[str, float]
    epoch_seconds: dict[str, list[float]]


def compare(model: str, dataset: Dataset, device: torch.device, options: argparse.Namespace) -> Figures:
    spec = plan_runs(model, dataset)[0]
    torch.compiler.reset()  # the networks share a class, and so the compiler's limit on versions of it
    contestants: dict[str, Any] = {}
    start_up = {}
    for name in ("gnnkit", *TARGETS):
        stderr.print(f"{model}: starting {name}")
        started = time.perf_counter()
        if name == "gnnkit":
            contestants[name] = GnnkitTraining(dataset, spec, device)
        else:
            contestants[name] = PygTraining(dataset, spec, device, options.workers)
        if name == "PyG, compiled":
            contestants[name].network.compile(dynamic=True, backend=options.compiler)
        for _ in range(WARM_UP_EPOCHS):
            seconds(contestants[name].epoch, device)
        start_up[name] = time.perf_counter() - started

    epochs: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(options.rounds):
        for name, each in contestants.items():
            epochs[name].append(seconds(each.epoch, device))

    choice, met = contestants["gnnkit"].choice, True
    headings = "library", "parameters", "start and warm-up (s)", "epoch (s)", "over gnnkit's", "target"
    rows = table(*headings, title=f"{model}; gnnkit's engine is {choice.title}")
    for name, each in contestants.items():
        ratios = [theirs / ours for theirs, ours in zip(epochs[name], epochs["gnnkit"], strict=True)]
        verdict = []
        if name in TARGETS:
            reached = median(ratios) >= TARGETS[name]
            met, verdict = (
                met and reached,
                [spread(ratios), f"{TARGETS[name]}, {'met' if reached else 'missed'}"],
            )
        params = sum(parameter.numel() for parameter in each.network.parameters())
        rows.add_row(name, f"{params:,}", f"{start_up[name]:.1f}", spread(epochs[name]), *verdict)
    show(rows)
    return Figures(choice, met, start_up, epochs)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=["pna", "gatedgcn-e", "gcn"], metavar="MODEL")
    parser.add_argument("--gpu", type=int, default=0)
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--graphs", type=int, default=10_000, help="to train on")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--workers", type=int, default=min((os.cpu_count() or 1) - 1, 4), help="of PyG's loader"
    )
    parser.add_argument("--compiler", default="inductor", help="the backend of torch.compile")
    parser.add_argument("--out", type=Path, help="a JSON file for the figures")
    options = parser.parse_args(arguments)
    try:
        device = choose_device(None if options.cpu else options.gpu, options.cpu)
    except InputError as error:
        parser.error(str(error))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    environment = describe_environment(device, 1)
    with tempfile.TemporaryDirectory() as folder, tf32(allowed=False):
        dataset = molecules(options.graphs, folder)
        nodes, edges = dataset.node_counts.mean(), dataset.edge_counts.mean()
        show(f"{environment.hardware}; " + ", ".join(map(" ".join, environment.versions.items())))
        show(f"{options.graphs:,} generated molecules of {nodes:.1f} nodes and {edges:.1f} edges", "")
        results = {model: compare(model, dataset, device, options) for model in options.models}
    if options.out:
        write_json(options.out, {"environment": environment, "graphs": options.graphs, "models": results})
    if options.cpu:
        show("These are times on the CPU, and say nothing of the targets.")
        return 0
    judged = "H100" in environment.hardware
    failures = []
    for model, figures in results.items():
        if figures.engine.name != "captured":
            failures.append(f"{model} was not captured: {figures.engine.reason}")
        if judged and not figures.met_targets:
            failures.append(f"{model} missed a target")
    show(*failures, *([] if judged else ["The targets are for an H100, so they are not judged here."]))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
