"""The `ogb` package, as an independent reference."""

import sys

import pytest


def from_ogb(module):
    # With `outdated`, importing it would ask the network for its newest version. The other two are slow.
    for blocked in ("outdated", "ogb.graphproppred.dataset_pyg", "ogb.graphproppred.dataset_dgl"):
        sys.modules.setdefault(blocked, None)
    return pytest.importorskip(f"ogb.{module}")
