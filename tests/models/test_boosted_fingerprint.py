import csv
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import gnnkit
from gnnkit.batching.statistics import Statistics
from gnnkit.core.spec import ModelSettings
from gnnkit.data.schema import Schema
from gnnkit.datasets.published.molecular.ogb_fields import ATOMS, BONDS, target_field
from gnnkit.models.network import Blueprint
from gnnkit.models.networks.boosted_fingerprint import BoostedFingerprint

pytest.importorskip("rdkit")

import torch
from rdkit.Chem import rdFingerprintGenerator

from gnnkit.datasets.published.molecular.from_smiles import describe_as_ogb
from gnnkit.datasets.user.molecules import parse
from gnnkit.graph import Graph

QUICK = {"model.trees": 40, "model.rate": 0.3, "model.leaf_rows": 2, "model.column_share": 0.9}


@pytest.mark.parametrize(
    "smiles",
    [
        "CC(=O)Oc1ccccc1C(=O)O",
        "C[C@H](N)C(=O)N[C@H](C)C(=O)N[C@@H](C)C(=O)[O-]",
        "C/C=C/CC/C=C\\C",
        "C1CCC2CC2C1",
    ],
)
def test_the_counts_are_those_of_rdkits_morgan_fingerprint(smiles):
    schema, settings = Schema((ATOMS, BONDS, target_field(1, 2, None))), ModelSettings(edge_features=True)
    network = BoostedFingerprint(Blueprint(settings, schema, Statistics(), {"graph": 2}))
    record = describe_as_ogb(parse(smiles))
    node, edge = ({"x": torch.from_numpy(each["x"])} for each in (record.node, record.edge))
    g = Graph.from_edges(record.src, record.dst, record.num_nodes, node=node, edge=edge)
    generator = rdFingerprintGenerator.GetMorganGenerator(2, includeRedundantEnvironments=True)
    theirs = generator.GetSparseCountFingerprint(parse(smiles)).GetNonzeroElements()
    assert sorted(Counter(network.coloured(g).colours.ravel()).values()) == sorted(theirs.values())


def chains(**targets):
    """Whether one has a hydroxyl or an ether takes a neighbourhood to tell."""
    rng = np.random.default_rng(0)
    with Path("chains.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["smiles", "heat", *targets])
        for k in range(120):
            a, b, heat = *rng.integers(1, 9, 2), rng.integers(0, 2)
            smiles = "C" * a + ("C(O)", "CO", "C(=O)")[k % 3] + "C" * b
            writer.writerow([smiles, heat, *(each(k, heat) for each in targets.values())])
    return gnnkit.generate("smiles", source="chains.csv", target=list(targets), settings={"inputs": "heat"})


def test_it_learns_labels_with_gaps_and_its_checkpoint_predicts(cli):
    dataset = chains(ether=lambda k, _: "" if k % 5 == 0 else int(k % 3 == 1), hot=lambda _, heat: heat)
    (run,) = gnnkit.train("boosted-fingerprint", dataset, settings=QUICK)
    assert run.result.test == 1
    Path("new.csv").write_text("smiles,heat\n" + "C" * 12 + "OCC,0\nCCC(O)" + "C" * 12 + ",1\n")
    assert cli("predict", run.path, "--from", "new.csv", "--out", "out.csv").exit_code == 0
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [[v for key, v in row.items() if key.startswith("prediction")] for row in rows] == [
        ["1", "0"],
        ["0", "1"],
    ]


def test_it_learns_several_classes_and_numbers_in_their_own_units():
    (run,) = gnnkit.train("boosted-fingerprint", chains(kind=lambda k, _: "abc"[k % 3]), settings=QUICK)
    assert run.result.test == 100
    dataset = chains(amount=lambda k, heat: 500.5 + 40 * (k % 3) + 20 * heat)
    assert gnnkit.train("boosted-fingerprint", dataset, settings=QUICK)[0].result.test < 2
