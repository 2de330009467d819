"""Times the import of ogbg-molhiv against that of the `ogb` package, in CPU time on one thread.

    python -m benchmarks.ogb_import hiv.zip [--rounds 3]

Each reader starts from the unpacked archive, in a process of its own, and ends with its stored dataset.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks.training.contest import spread
from gnnkit.cli.views.output import show, table

_TIMED = """
import sys, time
from gnnkit.core.allocator import keep_freed_memory
keep_freed_memory()
{}
started = time.process_time()
{}
print(time.process_time() - started)
"""
# With `outdated`, ogb would ask the network for its newest version. The others would only slow its start.
PROGRAMS = {
    "gnnkit": _TIMED.format(
        "from gnnkit import generate",
        "generate('ogbg-molhiv', source='ogbg_molhiv', data_dir='data')",
    ),
    "ogb": _TIMED.format(
        "sys.modules.update(dict.fromkeys(['outdated', 'dgl', 'torch_geometric']))\n"
        "from ogb.graphproppred import GraphPropPredDataset",
        "GraphPropPredDataset('ogbg-molhiv', '.').get_idx_split()",
    ),
}


def _childrens_time() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def time_import(program: str, archive: Path) -> tuple[float, float]:
    """Of the import alone, and of the whole process."""
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(archive) as packed:
        packed.extractall(folder)
        Path(folder, "hiv").rename(Path(folder, "ogbg_molhiv"))
        Path(folder, "ogbg_molhiv", "processed").mkdir(exist_ok=True)
        before, variables = _childrens_time(), os.environ | {"OMP_NUM_THREADS": "1"}
        done = subprocess.run(
            [sys.executable, "-c", program], cwd=folder, env=variables, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr)
        return float(done.stdout.split()[-1]), _childrens_time() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    times = [
        [time_import(each, options.archive) for each in PROGRAMS.values()] for _ in range(options.rounds)
    ]
    rows = table("reader", "import (s)", "whole process (s)", title="Importing ogbg-molhiv")
    for name, own in zip(PROGRAMS, zip(*times, strict=True), strict=True):
        rows.add_row(name, *(spread(list(each)) for each in zip(*own, strict=True)))
    show(rows)


if __name__ == "__main__":
    main()
