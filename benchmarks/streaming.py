"""What batching alone costs, with a dataset held in memory and with it streamed.

    python benchmarks/streaming.py [DATASET] [--max-memory 10MB]

Times are CPU seconds of one thread, with the files in the system's cache. Memory is the peak of NumPy's
arrays over the set-up and one epoch, which is taken in a pass of its own.
"""

import argparse
import time
import tracemalloc

import torch

from gnnkit.batching.parts import Parts
from gnnkit.cli.output import show, table
from gnnkit.data.store import load_dataset
from gnnkit.experiment.plan import plan_runs


def measure(parts: Parts) -> list[str]:
    started = time.process_time()
    batches = parts.for_training()[0]
    set_up = time.process_time() - started
    next(batches.epoch())  # loads the kernels
    started = time.process_time()
    count = sum(1 for number in range(3) for _ in batches.epoch(number))
    each = (time.process_time() - started) / count
    del batches
    tracemalloc.start()
    for _ in parts.for_training()[0].epoch():
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [f"{set_up:.2f}", f"{1000 * each:.1f}", f"{peak / 1e6:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", nargs="?", default="cluster")
    parser.add_argument("--max-memory", default="10MB")
    options = parser.parse_args()
    torch.set_num_threads(1)
    dataset = load_dataset(options.dataset)
    title = f"{dataset.label}: {dataset.nbytes / 1e6:.0f} MB"
    rows = table("training split", "set-up, s", "a batch, ms", "peak MB", title=title)
    for settings in ({}, {"data.max_memory": options.max_memory}):
        parts = Parts(dataset, plan_runs("gatedgcn", dataset, settings=settings)[0], torch.device("cpu"))
        rows.add_row("streamed" if parts.streams else "held", *measure(parts))
    show(rows)


if __name__ == "__main__":
    main()
