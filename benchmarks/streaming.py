"""Whole epochs with a dataset held in memory, and with it streamed.

    python -m benchmarks.streaming [gatedgcn:cluster:1280] [--max-memory 10MB] [--rounds 3]

The two take turns, on one thread, with the files in the system's cache.
"""

import argparse
from contextlib import ExitStack
from dataclasses import replace

import gnnkit
from benchmarks.training.contest import spread, start, take_turns, time_ratios
from benchmarks.training.worker import Case
from gnnkit.cli.views.output import show, table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", nargs="?", default="gatedgcn:cluster:1280", metavar="MODEL:DATASET[:GRAPHS]")
    parser.add_argument("--max-memory", default="10MB")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    case = Case.named(options.case)
    streaming = replace(case, settings={"data.max_memory": options.max_memory})
    rows = table("data", "epoch (s)", "peak (MB)", title=gnnkit.load_dataset(case.dataset).label)
    with ExitStack() as stack:
        held, streamed = both = [start("gnnkit", True, each, stack) for each in (case, streaming)]
        if [each.ask("streams") for each in both] != [False, True]:
            parser.error("the dataset must be larger than --max-memory, and fit in memory without it")
        take_turns(both, options.rounds, options.case)
        for name, each in zip(("held", "streamed"), both, strict=True):
            rows.add_row(name, spread(each.epochs), f"{each.ask('peak memory') / 1e6:,.0f}")
    show(rows, f"A streamed epoch takes {spread(time_ratios(streamed, held))} times as long.")


if __name__ == "__main__":
    main()
