"""The `ogb` package, as an independent reference."""

import sys

import pytest


def from_ogb(module):
    # With `outdated`, importing it would ask the network for its newest version. The others are slow.
    slow = [f"ogb.{task}proppred.dataset_{each}" for task in ("graph", "link") for each in ("pyg", "dgl")]
    for blocked in ("outdated", *slow):
        sys.modules.setdefault(blocked, None)
    return pytest.importorskip(f"ogb.{module}")
