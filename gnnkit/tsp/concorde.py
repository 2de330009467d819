"""Concorde, where the user has it: as a `concorde` program, or through pyconcorde.

Both write scratch files into the working folder, print from C and may crash, so each solve gets a
process and a folder of its own.
"""

import ctypes
import importlib.machinery
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from gnnkit.core.errors import GnnkitError, InputError
from gnnkit.data.records import Array
from gnnkit.tsp.instance import RESOLUTION, Instance, is_tour
from gnnkit.tsp.tsplib import format_tsplib

# Below this Concorde turns to another method, which fails on distances over 32,768.
FEWEST_CITIES = 10

_INSTANCE, _TOUR = "instance.tsp", "instance.sol"
_LARGEST_INT = 2**31 - 1
_PR_SET_PDEATHSIG = 1
_SECONDS_BETWEEN_LOOKS = 1.0

# Makes pyconcorde behave as the program does.
_PYCONCORDE_SCRIPT = f"""
from concorde.tsp import TSPSolver

result = TSPSolver.from_tspfile({_INSTANCE!r}).solve(verbose=False)
if not (result.success and result.found_tour) or result.hit_timebound:
    raise SystemExit("pyconcorde did not prove a tour optimal")
with open({_TOUR!r}, "w") as file:
    print(len(result.tour), *result.tour, file=file)
print("Optimal Solution:", result.optimal_value)
"""


@dataclass(frozen=True)
class Concorde:
    interface: str  # "program" or "pyconcorde"
    command: tuple[str, ...]

    def solve(self, instance: Instance, distances: Array, scratch: Path | None = None) -> Array:
        """An optimal tour of an instance whose whole-number distances are `distances`."""
        # An optimal tour in a square of side RESOLUTION is far below the limit, at any number of cities.
        is_in_square = instance.metric == "EUC_2D" and distances.max() < 2 * RESOLUTION
        if not is_in_square and distances.max(axis=1).sum() > _LARGEST_INT:
            raise InputError("a tour's length may overflow Concorde's 32-bit integers; use --solver builtin")
        with tempfile.TemporaryDirectory(prefix="concorde-", dir=scratch) as name:
            folder = Path(name)
            (folder / _INSTANCE).write_text(format_tsplib(instance))
            output = self._run(folder)
            tour = _read_tour(folder / _TOUR, len(instance))
        _check_optimum(tour, distances, output)
        return tour

    def _run(self, folder: Path) -> str:
        """What Concorde printed. That goes to a file, as Concorde ignores the end of a pipe's reader."""
        log = folder / "output.log"
        with log.open("wb") as file, self._start(folder, file) as process:
            try:
                # After a crash Concorde sleeps for an hour, waiting for a debugger.
                while process.returncode is None and b"FATAL ERROR" not in log.read_bytes():
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_SECONDS_BETWEEN_LOOKS)
            finally:
                process.kill()
        output = log.read_text(errors="replace")
        if process.returncode:
            said = " / ".join(output.strip().splitlines()[-3:]) or "nothing"
            raise GnnkitError(f"Concorde failed with status {process.returncode}, and said: {said}")
        return output

    def _start(self, folder: Path, log: IO[bytes]) -> subprocess.Popen[bytes]:
        die_with_us = None
        if sys.platform == "linux":
            die_with_us = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGKILL)
        try:
            return subprocess.Popen(
                self.command,
                cwd=folder,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=die_with_us,
            )
        except OSError as error:
            raise InputError(f"cannot run it: {error.strerror}", path=self.command[0]) from error


def find_concorde() -> Concorde | None:
    """The program if it is on the PATH, else pyconcorde if it is installed."""
    if program := shutil.which("concorde"):
        # A fixed seed, or Concorde takes one from the clock.
        return Concorde("program", (str(Path(program).absolute()), "-s", "1", "-o", _TOUR, _INSTANCE))
    package = importlib.util.find_spec("concorde")
    folders = package.submodule_search_locations if package else None
    # Any folder named concorde counts as a package, so look inside, but import nothing here.
    if folders and importlib.machinery.PathFinder.find_spec("concorde.tsp", list(folders)):
        return Concorde("pyconcorde", (sys.executable, "-c", _PYCONCORDE_SCRIPT))
    return None


def _read_tour(path: Path, cities: int) -> Array:
    try:
        numbers = np.array(path.read_text().split(), dtype=np.int64)
    except (OSError, ValueError, OverflowError) as error:
        raise GnnkitError("Concorde left no readable tour") from error
    if not is_tour(numbers[1:], cities):
        raise GnnkitError(f"Concorde's tour does not visit each of the {cities} cities once")
    return numbers[1:]


def _check_optimum(tour: Array, distances: Array, output: str) -> None:
    """The proof is Concorde's. This catches a tour that was found under other distances than ours."""
    following = np.roll(tour, -1)
    steps = distances[tour, following]
    claimed = re.search(r"Optimal Solution: *(\d+(\.\d*)?)", output)
    if claimed is None:  # it also saves the tours that it finds on the way
        raise GnnkitError("Concorde did not say that its tour is optimal")
    if round(float(claimed[1])) != steps.sum():
        raise GnnkitError(f"Concorde gave a length of {claimed[1]} for a tour whose length is {steps.sum()}")
    gains = steps[:, None] + steps - distances[np.ix_(tour, tour)] - distances[np.ix_(following, following)]
    if (np.triu(gains, 1) > 0).any():
        raise GnnkitError("Concorde's tour is not optimal: exchanging two of its edges shortens it")
