import os
import sys

import pytest

# It reads Concorde's input as Concorde does, litters its folder, and solves by dynamic programming.
_STAND_IN = """
import functools, math, os, pathlib, sys, time

text = pathlib.Path(sys.argv[-1]).read_text()
rows = [[float(word) for word in line.split()] for line in text.split("SECTION")[1].splitlines()[1:-1]]
if "EUC_2D" in text:
    rows = [[int(math.dist(a[1:], b[1:]) + 0.5) for b in rows] for a in rows]
with open("scratch.mas", "x"):
    pass
def measure(tour):
    return sum(rows[a][b] for a, b in zip(tour, tour[1:] + tour[:1]))
@functools.cache
def home(city, left):
    paths = ((rows[city][to] + home(to, left - 2**to)[0], to) for to in range(len(rows)) if left >> to & 1)
    return min(paths, default=(rows[city][-1], None))
tour, left = [len(rows) - 1], 2 ** (len(rows) - 1) - 1
while left:
    tour.append(home(tour[-1], left)[1])
    left -= 2 ** tour[-1]
length = measure(tour)
{fault}
print("Optimal Solution: %.2f" % length)
with open(sys.argv[sys.argv.index("-o") + 1], "w") as file:
    print(len(tour), *tour, file=file)
"""


@pytest.fixture
def stand_in_concorde(tmp_path, monkeypatch):
    """Puts a small `concorde` first on the PATH. `fault` is code that it runs before it answers."""

    def install(fault=""):
        program = tmp_path / "bin" / "concorde"
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!{sys.executable} -S\n{_STAND_IN.format(fault=fault)}")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")

    return install


@pytest.fixture
def no_concorde(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "nowhere"))
    monkeypatch.setitem(sys.modules, "concorde", None)
