"""Stored runs are found by these ids. They are those of a release, and are never computed afresh."""

from pathlib import Path

import pytest

from gnnkit.experiment.plan import plan_runs
from gnnkit.recipes.catalog import find_model
from tests.models.toys import NUMBERS, TYPES, toy

CONFIG_IDS = {
    "chebnet": "6c6b9000591b57ac",
    "deepset": "7b6131561974f67d",
    "deepwalk": "05ade7ff34704978",
    "diffpool": "dc6a6709ab70a554",
    "fingerprint": "30fe9ee2de68b805",
    "gat": "9162ea16aaf56aae",
    "gatedgcn": "7e16b8e61e8c7c25",
    "gatedgcn-e": "0e26fb230c6aba3c",
    "gatedgcn-plus": "a50f77e189290e41",
    "gcn": "02a6e791a5deb33e",
    "gcn-mean": "7e49097f86fc0681",
    "gfn": "4a92d19deadf1ca2",
    "gin": "9a326b2495161186",
    "gps": "f0a462ce543b0701",
    "graphsage": "de5d081eead91f4b",
    "graphsage-unsupervised": "1408db3082c57f21",
    "graphsnn": "72338ba00e42f995",
    "graphsnn-gat": "7b6a5e07357bf292",
    "graphsnn-gcn": "c16dd1489557f7ce",
    "graphsnn-gin": "d49669836e9a4168",
    "graphsnn-sage": "9980e9e490caa1ab",
    "mlp": "3258848ca6fd5b9c",
    "mlp-gated": "07f2d685b718231e",
    "monet": "ba54f4cb8806d2c8",
    "mpnn": "5513e8088f662ba4",
    "mpnn-max": "eb0cab49cfcc31f5",
    "mpnn-sum": "d8de9001b13fdb62",
    "pna": "4821f8620033076b",
    "pna-no-scalers": "a0e332226a53012a",
    "rgcn": "f0427cf99f5409f5",
    "sagpool": "3abe3394b5d0841c",
    "spectral": "63841ec2efd1f03c",
    "wl-kernel": "fd67b81e33bde9f6",
}


@pytest.mark.parametrize("name", CONFIG_IDS)
def test_a_model_keeps_its_configuration_id(name):
    entry = find_model(name)
    level = "graph" if "graph" in entry.levels else "node"
    dataset = toy(NUMBERS, "node", sizes=(24,)) if entry.one_graph else toy(TYPES, level)
    assert plan_runs(name, dataset)[0].config_id[:16] == CONFIG_IDS[name]


def test_a_plugin_keeps_its_configuration_id():
    Path("mine.py").write_text("from gnnkit import Layer\n\n\nclass Mine(Layer):\n    pass\n")
    assert plan_runs("mine.py:Mine", toy())[0].config_id[:16] == "90e955bed067fc18"


def test_a_layer_in_another_network_keeps_its_run_id():
    spec = plan_runs("gin", toy(), settings={"model.network": "encode-process-decode"})[0]
    assert spec.run_id[:16] == "b7e56b87463899a2"
