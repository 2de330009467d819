"""Times whole epochs (batching, forward, backward, optimiser, validation) in gnnkit, DGL and PyG.

    python -m benchmarks.training pna:zinc [gcn:cluster:1280 ...] [--threads 1] [--rounds 3] [--graphs N]

The datasets must have been generated. Each library trains a network of the same widths and depth in a
process of its own. After a warm-up they take turns, an epoch each, so that all meet the same load.
"""

import argparse
from contextlib import ExitStack
from statistics import geometric_mean, median

from benchmarks.training.contest import Contestant, spread, start, take_turns, time_ratios
from benchmarks.training.worker import Case
from gnnkit.cli.views.output import show, table

PEERS = ("dgl", "pyg")


def ratios(ours: Contestant, peers: list[Contestant]) -> list[float]:
    """The faster peer's time over ours, round by round."""
    return time_ratios(min(peers, key=lambda peer: median(peer.epochs)), ours)


def compare(case: Case, rounds: int, peers_keep_memory: bool) -> float:
    entries = [("gnnkit", True), *((peer, False) for peer in PEERS)]
    entries += [(peer, True) for peer in PEERS if peers_keep_memory]
    with ExitStack() as stack:
        ours, *peers = everyone = [start(library, keeps, case, stack) for library, keeps in entries]
        take_turns(everyone, rounds, f"{case.model} on {case.dataset}")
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
        alone, fused = ours.ask("product share")
        show(
            f"Matrix products take {alone:.0%} of gnnkit's step, and kernels with one inside {fused:.0%}.", ""
        )
    return median(as_they_come)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["pna:zinc"], metavar="MODEL:DATASET[:GRAPHS]")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--graphs", type=int, help="train on the first N graphs, and validate on N / 10")
    parser.add_argument("--allocator", action="store_true", help="also time peers that keep freed memory")
    options = parser.parse_args()
    cases = [Case.named(each, options.threads, options.graphs) for each in options.cases]
    results = [compare(case, options.rounds, options.allocator) for case in cases]
    if len(results) > 1:
        show(f"Geometric mean: {geometric_mean(results):.2f}")


if __name__ == "__main__":
    main()
