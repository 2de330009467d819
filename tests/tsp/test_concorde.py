import os
import subprocess
import sys

import numpy as np
import pytest

from gnnkit.core.errors import GnnkitError, InputError
from gnnkit.tsp import Instance, solve
from gnnkit.tsp.concorde import find_concorde
from gnnkit.tsp.solver import choose_solver
from tests.tsp.oracles import LAYOUTS, held_karp, random_matrix

POINTS = np.random.default_rng(0).random((10, 2)) * 0.3

PYCONCORDE = """
from types import SimpleNamespace

class TSPSolver:
    from_tspfile = classmethod(lambda cls, name: cls())

    def solve(self, verbose):
        return SimpleNamespace(
            tour=[*range(9, -1, -1)], optimal_value=4e6,
            success={success}, found_tour=True, hit_timebound=False,
        )
"""


def test_both_solvers_give_one_tour_and_leave_no_litter(stand_in_concorde, tmp_path):
    stand_in_concorde()
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    theirs, ours = solve(POINTS, solver="concorde", scratch=scratch), solve(POINTS)
    assert (theirs.tour.tolist(), theirs.length, theirs.proven) == (ours.tour.tolist(), ours.length, True)
    assert {path.name for path in tmp_path.rglob("*")} == {"bin", "concorde", "scratch"}


def test_a_matrix_reaches_concorde(stand_in_concorde):
    stand_in_concorde()
    matrix = random_matrix(np.random.default_rng(0), 10, 1000)
    assert solve(Instance(np.zeros((10, 2)), "EXPLICIT", matrix), solver="concorde").length == held_karp(
        matrix
    )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("sys.exit('out of memory')", "status 1, and said: out of memory"),
        ("os.kill(os.getpid(), 9)", "status -9"),
        ("print('LP 3 FATAL ERROR - received signal SIGSEGV', flush=True); time.sleep(600)", "SIGSEGV"),
        ("sys.exit(0)", "no readable tour"),
        ("tour[0] = tour[1]", "does not visit each"),
        ("tour.pop()", "does not visit each"),
        ("length -= 1", "gave a length of"),
        ("sys.stdout = open(os.devnull, 'w')", "did not say that its tour is optimal"),
        ("tour[1:3] = tour[2:0:-1]; length = measure(tour)", "not optimal"),
    ],
)
def test_what_comes_back_is_checked(stand_in_concorde, fault, message):
    stand_in_concorde(fault)
    with pytest.raises(GnnkitError, match=message):
        solve(POINTS, solver="concorde")


def test_concorde_never_sees_tiny_instances(stand_in_concorde):
    stand_in_concorde("sys.exit(1)")
    for n in range(1, 10):
        assert solve(POINTS[:n].repeat(3, axis=0), solver="concorde").length == solve(POINTS[:n]).length


def test_lengths_that_would_overflow_are_refused(stand_in_concorde):
    stand_in_concorde()
    with pytest.raises(InputError, match="32-bit"):
        solve(Instance(POINTS * 2e9, "EUC_2D"), solver="concorde")


def test_the_choice_of_solver(no_concorde, stand_in_concorde):
    assert choose_solver("auto") == "builtin"
    with pytest.raises(InputError, match="Concorde was not found"):
        choose_solver("concorde")
    stand_in_concorde()
    assert [choose_solver("auto"), choose_solver("Concorde")] == ["builtin", "concorde"]
    assert choose_solver("auto", max_lp_solves=5) == "builtin"
    with pytest.raises(InputError, match="cannot be limited"):
        choose_solver("concorde", max_lp_solves=5)


def test_pyconcorde(no_concorde, tmp_path, monkeypatch):
    package = tmp_path / "site" / "concorde"
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    monkeypatch.delitem(sys.modules, "concorde")
    monkeypatch.syspath_prepend(package.parent)
    assert find_concorde() is None

    (package / "tsp.py").write_text(PYCONCORDE.format(success=True))
    monkeypatch.syspath_prepend(package.parent)  # forgets the folder's old listing
    square = [[x, 0] for x in (0, 1, 2, 4)] + [[4, 2]] + [[x, 4] for x in (4, 3, 2, 1, 0)]
    assert solve(square, solver="concorde").tour.tolist() == list(range(10))
    (package / "tsp.py").write_text(PYCONCORDE.format(success=False))
    with pytest.raises(GnnkitError, match="did not prove"):
        solve(square, solver="concorde")


@pytest.mark.skipif(
    find_concorde() is None, reason="neither a `concorde` program nor pyconcorde is installed"
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_real_concorde_agrees(layout):
    for n in (9, 10, 11, 16, 40):
        points = LAYOUTS[layout](np.random.default_rng(n), n)
        theirs, ours = solve(points, solver="concorde"), solve(points)
        assert theirs.length == pytest.approx(ours.length, abs=n * 1e-6 * np.ptp(points, axis=0).max())
        assert layout != "uniform" or np.array_equal(theirs.tour, ours.tour)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a process with its parent")
def test_concorde_dies_with_a_killed_caller(stand_in_concorde, tmp_path):
    pipe = tmp_path / "alive"
    os.mkfifo(pipe)
    stand_in_concorde(
        f"pipe = open({str(pipe)!r}, 'w'); time.sleep(30); print('outlived', file=pipe, flush=True)"
    )
    code = f"from gnnkit.tsp import solve; solve({POINTS.tolist()}, solver='concorde', scratch='.')"
    with subprocess.Popen([sys.executable, "-c", code]) as caller, pipe.open() as alive:
        caller.kill()
        assert alive.read() == ""
