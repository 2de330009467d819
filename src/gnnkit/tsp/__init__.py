"""Exact solvers for the travelling salesman problem."""
