"""Times dataset generation against the plain way of doing it, and checks how it scales.

    python benchmarks/generation.py [blocks] [superpixels] [scaling] [workers] [--mnist PATH] [--cifar10 PATH]

gnnkit's times cover the whole of `generate`: reading, checking, hashing, compressing and writing.
The baselines only draw a graph or segment an image. The exit status is 1 if a target is missed.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from skimage.segmentation import slic
from skimage.util import regular_grid

from gnnkit.cli.views.output import show, table
from gnnkit.datasets.generation.generate import generate
from gnnkit.datasets.images import cifar10, mnist
from gnnkit.executors.workers import available_cores
from gnnkit.files.archives import Archive, Limits

ROUNDS = 3


@dataclass(frozen=True)
class Result:
    what: str
    measured: str
    ratio: float
    low: float = 0
    high: float = float("inf")

    @property
    def met(self) -> bool:
        return self.low <= self.ratio <= self.high

    @property
    def target(self) -> str:
        if self.high == float("inf"):
            return f"{self.low:g} or more"
        return f"{self.low:g} to {self.high:g}" if self.low else f"under {self.high:g}"


def cpu_ms_each(work: Callable[[], int]) -> float:
    started = time.process_time()
    count = work()
    return 1000 * (time.process_time() - started) / count


def generated(name: str, **options: Any) -> int:
    with tempfile.TemporaryDirectory() as folder:
        return len(generate(name, workers=1, data_dir=folder, **options))


def race(what: str, ours: Callable[[], int], baseline: Callable[[], int], target: float) -> Result:
    """The two take turns, so that a change in the machine's load falls on both."""
    rounds = [(cpu_ms_each(ours), cpu_ms_each(baseline)) for _ in range(ROUNDS)]
    fast, slow = (statistics.median(times) for times in zip(*rounds, strict=True))
    return Result(what, f"{fast:.2f} against {slow:.2f} CPU ms a graph", slow / fast, target)


def networkx_blocks(name: str, count: int = 200) -> int:
    rng = np.random.default_rng(0)
    inside, across = (0.55, 0.25) if name == "cluster" else (0.5, 0.35)
    probabilities = np.where(np.eye(6, dtype=bool), inside, across)
    if name != "cluster":
        probabilities[-1, :] = probabilities[:, -1] = 0.5
    for seed in range(count):
        nx.stochastic_block_model(rng.integers(5, 35, 6).tolist(), probabilities.tolist(), seed=seed)
    return count


def count_down(images: np.ndarray, cap: int, first: int, compactness: float) -> int:
    """One SLIC call for each request until the result fits, with 2019's segment sizes as in gnnkit."""
    shape = (1, *images.shape[1:3])
    centres = {request: np.empty(shape)[regular_grid(shape, request)].size for request in range(1, first + 1)}
    for image in images / 255:
        for request in range(first, 0, -1):
            scale = centres[request] / request
            sizes = {"min_size_factor": 0.5 * scale, "max_size_factor": 3 * scale}
            if slic(image, request, compactness, start_label=0, **sizes).max() < cap:
                break
    return len(images)


def blocks(options: argparse.Namespace) -> Iterator[Result]:
    for name in ("cluster", "pattern-v3"):
        ours = partial(generated, name, n=1000)
        yield race(f"{name}: speed over networkx", ours, partial(networkx_blocks, name), 5)


def superpixels(options: argparse.Namespace) -> Iterator[Result]:
    if options.mnist:
        with Archive([options.mnist], Limits()) as archive:
            images = list(mnist.read_idx(archive.require("train-images*"), 3))[0][:200, ..., np.newaxis]  # noqa: RUF015
        ours = partial(generated, "mnist", n=1100, source=options.mnist)
        yield race("mnist: speed over the count-down", ours, partial(count_down, images, 75, 95, 0.25), 2)
    if options.cifar10:
        with Archive([options.cifar10], Limits()) as archive:
            images = cifar10.read_batch(archive.require("data_batch_1*"))[0][:60]
        ours = partial(generated, "cifar10", n=360, source=options.cifar10)
        yield race("cifar10: speed over the count-down", ours, partial(count_down, images, 150, 200, 10), 5)


_CHILD = """
import resource, sys, time
from gnnkit.datasets.generation.generate import generate
started = time.process_time()
generate("cluster", n=int(sys.argv[1]), workers=1, data_dir=sys.argv[2])
print(time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def _in_a_new_process(n: int) -> tuple[float, float]:
    """CPU seconds after start-up, and the peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        # Linux starts a child's peak at its parent's size, so a small shell stands between the two.
        command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", _CHILD, str(n), folder]
        seconds, peak = map(float, subprocess.check_output(command).split())
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def scaling(options: argparse.Namespace) -> Iterator[Result]:
    (short, small), (long, large) = _in_a_new_process(1000), _in_a_new_process(10_000)
    yield Result("10 times the graphs: time", f"{long:.1f} against {short:.2f} CPU s", long / short, 7, 13)
    yield Result(
        "10 times the graphs: memory", f"{large:.0f} against {small:.0f} MB", large / small, high=1.5
    )


def _wall_seconds(count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = ["generate", "cluster", "--n", "20000", "--workers", str(count), "--data-dir", folder]
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "gnnkit", *command], check=True, capture_output=True)
        return time.perf_counter() - started


def workers(options: argparse.Namespace) -> Iterator[Result]:
    """Wall time of the whole command, so this one needs two idle cores."""
    if available_cores() < 2:
        sys.exit("Two workers need two cores.")
    one, two = _wall_seconds(1), _wall_seconds(2)
    yield Result("two workers: speed over one", f"{two:.1f} against {one:.1f} s", one / two, 1.6)


def main() -> None:
    parts = {part.__name__: part for part in (blocks, superpixels, scaling, workers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="default: all")
    parser.add_argument("--mnist", type=Path, help="the folder of MNIST's files")
    parser.add_argument("--cifar10", type=Path, help="CIFAR-10's archive")
    options = parser.parse_args()
    chosen = options.parts or list(parts)
    if set(chosen) - set(parts):
        parser.error(f"choose from {', '.join(parts)}")
    if "superpixels" in chosen and not (options.mnist or options.cifar10):
        parser.error("superpixels needs --mnist or --cifar10")

    results = [result for name in chosen for result in parts[name](options)]
    report = table("benchmark", "measured", "ratio", "target", "met", text_columns=2)
    for each in results:
        report.add_row(
            each.what, each.measured, f"{each.ratio:.2f}", each.target, "yes" if each.met else "NO"
        )
    show(report)
    sys.exit(0 if all(each.met for each in results) else 1)


if __name__ == "__main__":
    main()
