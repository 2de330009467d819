"""CPU time to a proven tour: the built-in solver, and Concorde where it is installed, in turns.

python benchmarks/tsp.py [--instances 100] [--seed 0] [--min-nodes 50] [--max-nodes 500]
python benchmarks/tsp.py --tsplib FOLDER
"""

import argparse
import resource
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from gnnkit.core.seeds import stream
from gnnkit.datasets.tsp.source import random_instance
from gnnkit.tsp import Instance, read_tsplib, solve
from gnnkit.tsp.concorde import find_concorde


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


# Concorde is charged for its own process only, not for writing its input or checking its tour.
CLOCKS = {"builtin": time.process_time, "concorde": children_seconds}


def instances(options: argparse.Namespace) -> Iterator[tuple[str, Instance]]:
    if options.tsplib:
        for path in sorted(options.tsplib.glob("*.tsp")):
            yield path.stem, read_tsplib(path)
        return
    for index in range(options.instances):
        rng = stream(options.seed, "benchmark", index)
        yield str(index), random_instance(rng, options.min_nodes, options.max_nodes)


def summarise(seconds: dict[str, list[float]]) -> None:
    print(f"\n{'CPU seconds':12}{'total':>10}{'mean':>10}{'median':>10}{'max':>10}")
    for solver, times in seconds.items():
        figures = sum(times), statistics.mean(times), statistics.median(times), max(times)
        print(f"{solver:12}" + "".join(f"{figure:10.2f}" for figure in figures))
    if "concorde" in seconds:
        wins = sum(ours < theirs for ours, theirs in zip(*seconds.values(), strict=True))
        print(
            f"builtin / concorde: {sum(seconds['builtin']) / sum(seconds['concorde']):.3f} of the total time"
        )
        print(f"builtin was faster on {wins} of {len(seconds['builtin'])}; all optimal lengths agree")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"peak memory of the built-in solver's process: {peak:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for option, default in {"instances": 100, "seed": 0, "min-nodes": 50, "max-nodes": 500}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--tsplib", type=Path, help="time this folder's .tsp files instead")
    options = parser.parse_args()

    concorde = find_concorde()
    # pyconcorde's process would be charged for starting Python, which is unfair to it.
    has_program = concorde is not None and concorde.interface == "program"
    if not has_program:
        print("There is no `concorde` on the PATH, so the built-in solver is timed alone.")
    seconds: dict[str, list[float]] = {solver: [] for solver in CLOCKS if has_program or solver == "builtin"}
    solve(random_instance(stream(0, "warm-up"), 200, 200))  # compiles or loads the kernels

    print(f"{'instance':12}{'cities':>7}{'length':>14}" + "".join(f"{solver:>10}" for solver in seconds))
    for name, instance in instances(options):
        lengths = set()
        for solver, times in seconds.items():
            started = CLOCKS[solver]()
            solution = solve(instance, solver=solver)
            times.append(CLOCKS[solver]() - started)
            lengths.add(instance.rounded().tour_length(solution.tour))
            if not solution.proven or len(lengths) > 1:
                sys.exit(f"instance {name}: {solver}'s tour is unproven, or the lengths differ: {lengths}")
        latest = "".join(f"{times[-1]:10.2f}" for times in seconds.values())
        print(f"{name:12}{len(instance):7}{solution.length:14.6f}{latest}", flush=True)
    if not seconds["builtin"]:
        sys.exit("There are no instances to time.")
    summarise(seconds)


if __name__ == "__main__":
    main()
