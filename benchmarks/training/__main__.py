"""Times whole epochs (batching, forward, backward, optimiser, validation) in gnnkit, DGL and PyG.

    python -m benchmarks.training pna:zinc [gcn:cluster ...] [--threads 1] [--rounds 3] [--graphs N]

The datasets must have been generated. Each library trains a network of the same widths and depth in a
process of its own. After a warm-up they take turns, an epoch each, so that all meet the same load.
"""

import argparse
import multiprocessing
import os
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from statistics import geometric_mean, median

from benchmarks.training.worker import Case, serve
from gnnkit.cli.output import show, table
from gnnkit.core.progress import stderr

PEERS = ("dgl", "pyg")


@dataclass
class Contestant:
    library: str
    keeps_memory: bool
    pipe: Connection
    params: int
    first_step: float
    epochs: list[float] = field(default_factory=list)

    def ask(self, request: str) -> float:
        self.pipe.send(request)
        return self.pipe.recv()


def start(library: str, keeps_memory: bool, case: Case, stack: ExitStack) -> Contestant:
    context, started = multiprocessing.get_context("spawn"), time.perf_counter()
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(library, keeps_memory, case, theirs), daemon=True)
    process.start()
    theirs.close()
    stack.callback(process.terminate)
    contestant = Contestant(library, keeps_memory, ours, ours.recv(), time.perf_counter() - started)
    contestant.ask("warm up")
    return contestant


def ratios(ours: Contestant, peers: list[Contestant]) -> list[float]:
    """The faster peer's time over ours, round by round."""
    faster = min(peers, key=lambda peer: median(peer.epochs))
    return [theirs / own for theirs, own in zip(faster.epochs, ours.epochs, strict=True)]


def spread(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def compare(case: Case, rounds: int, peers_keep_memory: bool) -> float:
    entries = [("gnnkit", True), *((peer, False) for peer in PEERS)]
    entries += [(peer, True) for peer in PEERS if peers_keep_memory]
    with ExitStack() as stack:
        ours, *peers = everyone = [start(library, keeps, case, stack) for library, keeps in entries]
        for number in range(rounds):
            stderr.print(f"{case.model} on {case.dataset}: round {number + 1} of {rounds}")
            for each in everyone:
                each.epochs.append(each.ask("epoch"))
        title = f"{case.model} on {case.dataset}, threads: {case.threads}"
        rows = table("library", "parameters", "epoch (s)", "peak (MB)", "first step (s)", title=title)
        for each in everyone:
            name = each.library + (", memory kept" if each.keeps_memory and each is not ours else "")
            peak = f"{each.ask('peak memory') / 1e6:,.0f}"
            rows.add_row(name, f"{each.params:,}", spread(each.epochs), peak, f"{each.first_step:.1f}")
        as_they_come = ratios(ours, peers[: len(PEERS)])
        show(rows, f"gnnkit is {spread(as_they_come)} times as fast as the faster peer.")
        if peers_keep_memory:
            show(
                f"With our allocator settings in the peers too: {spread(ratios(ours, peers[len(PEERS) :]))}."
            )
        show(f"Matrix products in the BLAS take {ours.ask('product share'):.0%} of gnnkit's step.", "")
    return median(as_they_come)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["pna:zinc"], metavar="MODEL:DATASET")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--graphs", type=int, help="train on the first N graphs, and validate on N / 10")
    parser.add_argument("--allocator", action="store_true", help="also time peers that keep freed memory")
    options = parser.parse_args()
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(options.threads)
    cases = [Case(*each.split(":"), options.threads, options.graphs) for each in options.cases]
    results = [compare(case, options.rounds, options.allocator) for case in cases]
    if len(results) > 1:
        show(f"Geometric mean: {geometric_mean(results):.2f}")


if __name__ == "__main__":
    main()
