"""Times whole epochs (batching, forward, backward, optimiser, validation) in gnnkit and its peers.

    python -m benchmarks.training pna:zinc [gcn:cluster:1280 ...] [--threads 1] [--rounds 3] [--graphs N]

The datasets must have been generated. Each library trains a network of the same widths and depth in a
process of its own, which keeps freed memory as gnnkit's command line does. After an epoch to warm up they
take turns, an epoch each, so that all meet the same load.
"""

import argparse
from contextlib import ExitStack
from dataclasses import replace
from statistics import geometric_mean, median

from benchmarks.training.contest import spread, start, take_turns, time_ratios
from benchmarks.training.worker import Case
from gnnkit.cli.views.output import show, table

PEERS = {"dgl": "DGL", "pyg": "PyG", "compiled_pyg": "PyG, compiled"}


def compare(case: Case, rounds: int, libraries: list[str]) -> float:
    """The fastest peer's time over ours."""
    with ExitStack() as stack:
        ours = start("gnnkit", True, case, stack)
        peers = [start(each, True, replace(case, width=ours.ask("width")), stack) for each in libraries]
        everyone = [ours, *peers]
        for each in everyone:
            each.ask("epoch")  # the short last batch may be compiled for anew
        take_turns(everyone, rounds, f"{case.model} on {case.dataset}")
        headings = "library", "parameters", "epoch (s)", "times gnnkit's", "peak (MB)", "first step (s)"
        rows = table(*headings, title=f"{case.model} on {case.dataset}, threads: {case.threads}")
        for each in everyone:
            rows.add_row(
                PEERS.get(each.library, "gnnkit"),
                f"{each.params:,}",
                spread(each.epochs),
                "" if each is ours else spread(time_ratios(each, ours)),
                f"{each.ask('peak memory') / 1e6:,.0f}",
                f"{each.first_step:.1f}",
            )
        ratios = time_ratios(min(peers, key=lambda peer: median(peer.epochs)), ours)
        show(rows, f"gnnkit is {spread(ratios)} times as fast as the fastest peer.")
        alone, fused = ours.ask("product share")
        show(
            f"Matrix products take {alone:.0%} of gnnkit's step, and kernels with one inside {fused:.0%}.", ""
        )
    return median(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["pna:zinc"], metavar="MODEL:DATASET[:GRAPHS]")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--graphs", type=int, help="train on the first N graphs, and validate on N / 10")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    cases = [Case.named(each, options.threads, options.graphs) for each in options.cases]
    results = [
        compare(replace(case, in_cpu_time=options.cpu_time), options.rounds, options.peers) for case in cases
    ]
    if len(results) > 1:
        show(f"Geometric mean: {geometric_mean(results):.2f}")


if __name__ == "__main__":
    main()
