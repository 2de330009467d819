"""How a step's time and memory grow when the batch is ten times the published one.

    python -m benchmarks.scaling gcn:zinc [gatedgcn:cluster ...] [--rounds 3]

Both sizes train on the same graphs, on one thread, in turns. A third process, with batches of 8, shows the
memory that the libraries and the data take.
"""

import argparse
from contextlib import ExitStack
from dataclasses import replace

import gnnkit
from benchmarks.training.contest import spread, start, take_turns, time_ratios
from benchmarks.training.worker import Case
from gnnkit.cli.views.output import show, table
from gnnkit.experiment.plan import plan_runs

FACTOR, LEAST = 10, 8


def measure(case: Case, rounds: int) -> list[str]:
    usual = plan_runs(case.model, gnnkit.load_dataset(case.dataset))[0].settings.train.batch_size
    case, sizes = replace(case, graphs=case.graphs or FACTOR * usual), (LEAST, usual, FACTOR * usual)
    with ExitStack() as stack:
        _, small, large = all_three = [
            start("gnnkit", True, replace(case, settings={"train.batch_size": size}), stack) for size in sizes
        ]
        take_turns([small, large], rounds, f"{case.model} on {case.dataset}")
        peaks = [each.ask("peak memory") / 1e6 for each in all_three]
    growth = (peaks[2] - peaks[0]) / (peaks[1] - peaks[0])
    time = spread([FACTOR * ratio for ratio in time_ratios(large, small)])
    proportional = (sizes[2] - LEAST) / (sizes[1] - LEAST)
    return [time, " / ".join(f"{peak:,.0f}" for peak in peaks), f"{growth:.1f}", f"{proportional:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["gcn:zinc"], metavar="MODEL:DATASET[:GRAPHS]")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rows = table("case", "times the step", "peak MB", "times the memory", "in proportion")
    for name in options.cases:
        rows.add_row(name, *measure(Case.named(name), options.rounds))
    show(rows)


if __name__ == "__main__":
    main()
