"""Exact solvers for the symmetric travelling salesman problem, and readers of its files.

numba and HiGHS are imported only when the built-in solver first runs.
"""

from gnnkit.tsp.instance import MAX_CITIES, Instance
from gnnkit.tsp.solver import Solution, solve
from gnnkit.tsp.tsplib import read_tsplib

__all__ = ["MAX_CITIES", "Instance", "Solution", "read_tsplib", "solve"]
