import csv
import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest

import gnnkit
from gnnkit.data.catalog import load_catalog
from gnnkit.data.records import PARTS
from gnnkit.datasets.published.molecular import aqsol
from gnnkit.datasets.source import Request
from gnnkit.files.archives import Limits
from tests.datasets.published.test_ogb import edge_rows
from tests.ogb_package import from_ogb

pytest.importorskip("rdkit")

from gnnkit.datasets.published.molecular import from_smiles, peptides
from gnnkit.datasets.user.molecules import parse

SHAPES = [f"{kind}_{axis}" for kind in ("Inertia_mass", "Inertia_valence", "length") for axis in "abc"]
SHAPES += ["Spherocity", "Plane_best_fit"]


def assert_as_ogb(record, smiles):
    theirs = from_ogb("utils.mol").smiles2graph(smiles)
    assert record.node["x"].tolist() == theirs["node_feat"].tolist()
    ours = edge_rows(record.src, record.dst, record.edge["x"])
    assert ours == edge_rows(*theirs["edge_index"], theirs["edge_feat"])


def write_peptides(table, rows, split=([0, 3], [1], [2])):
    Path("lrgb").mkdir(exist_ok=True)
    with gzip.open(f"lrgb/{table}.csv.gz", "wt", newline="") as file:
        csv.writer(file).writerows(rows)
    parts = dict(zip(PARTS, map(np.array, split), strict=True))
    Path("lrgb/splits_random_stratified_peptide.pickle").write_bytes(pickle.dumps(parts))


def test_peptides_func_has_the_published_counts_and_ogbs_features(real_data):
    request = Request(load_catalog()["peptides-func"], Limits(), Path(), Path(), source=real_data / "lrgb")
    plan = peptides.plan(request)
    assert [len(plan.splits()[0][part]) for part in PARTS] == [10873, 2331, 2331]
    assert plan.targets.sum(0).tolist() == [1378, 545, 995, 969, 9745, 3077, 1662, 2866, 299, 4044]
    assert (plan.splits()[0].val[:3].tolist(), plan.schema.metric) == ([6, 11, 17], "average-precision")
    for index in range(0, 15535, 1500):
        record = plan.graph(index)
        assert_as_ogb(record, str(record.graph["smiles"]))


@pytest.mark.parametrize(
    "smiles",
    ["[Na+].[Cl-]", "[2H]O[H]", "C/C=C\\[C@@H](F)[CH2]", "[Fe+6]", "F[Pt@SP1](Cl)(Br)I", "*C#N", "N->[Cu]"],
)
def test_unusual_atoms_and_bonds_get_ogbs_codes(smiles):
    assert_as_ogb(from_smiles.describe_as_ogb(parse(smiles)), smiles)


def test_peptides_struct_is_standardised_over_all_rows_and_states_its_terms(cli):
    values = np.random.default_rng(0).normal(50, 9, (4, 11))
    rows = [[*each[::-1], "NCC(=O)" * (k + 1) + "O"] for k, each in enumerate(values)]
    write_peptides("peptide_structure_dataset", [[*SHAPES[::-1], "smiles"], *rows])
    dataset = gnnkit.generate("peptides-struct", source="lrgb")
    expected = from_ogb("io.read_graph_raw").pd.DataFrame(values).apply(lambda x: (x - x.mean()) / x.std())
    np.testing.assert_allclose(dataset.read().graph["y"], expected, rtol=1e-6)
    assert (dataset.node_counts.tolist(), dataset.standard) == ([5, 9, 13, 17], False)
    assert "CC BY-NC 4.0" in cli("info", "peptides-struct").stdout


@pytest.mark.parametrize(
    ("name", "last", "split", "cause"),
    [
        ("struct", ["CC", [0] * 10], ([0, 3], [1], [2]), "it has no peptide_structure_dataset.csv"),
        ("func", ["C(", [0] * 10], ([0, 3], [1], [2]), "line 5, column 'smiles': 'C(' is not a valid"),
        ("func", ["CC", [0] * 9], ([0, 3], [1], [2]), "line 5, column 'labels'"),
        ("func", ["CC", [0] * 10], ([0, 3], [1], [2, 4]), "it has 4 rows, but"),
        ("func", ["CC", [0] * 10], ([0, 3], [1], [3]), "pickle: fold 0 names graph 3 more than once"),
    ],
)
def test_damaged_peptides_are_refused(cli, name, last, split, cause):
    write_peptides(
        "peptide_multi_class_dataset", [["smiles", "labels"], *[["CN", [1] * 10]] * 3, last], split
    )
    result = cli("generate", f"peptides-{name}", "--from", "lrgb")
    assert result.exit_code == 2
    assert cause in " ".join(result.stderr.split())


def test_aqsol_has_the_published_counts_and_its_smiles_give_its_graphs(real_data):
    dataset = gnnkit.generate("aqsol", source=real_data / "aqsol" / "aqsol_graph_raw.zip")
    assert [len(dataset.split()[part]) for part in PARTS] == [7831, 996, 996]
    means = [round(each.mean(), 2) for each in (dataset.node_counts, dataset.edge_counts)]
    assert (means, dataset.standard) == ([17.57, 35.76], True)
    with gzip.open(real_data / "aqsol" / "aqsol.csv.gz", "rt") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "val"][:100]
    _, describe = from_smiles.description_for(dataset.schema.at("node", "input"))
    for row, number in zip(rows, dataset.split().val, strict=False):
        stored, named = dataset.graph(number), describe(parse(row["smiles"]))
        assert stored.graph["y"] == pytest.approx(float(row["solubility"]))
        assert [aqsol.ATOMS[each] for each in stored.node["x"]] == named.node["x"].tolist()
        bonds = [aqsol.BONDS.index(each) for each in named.edge["x"]]
        assert edge_rows(stored.src, stored.dst, stored.edge["x"]) == edge_rows(named.src, named.dst, bonds)


def test_zincs_pickles_are_not_taken_for_aqsols(cli):
    for part in PARTS:
        Path(f"{part}.pickle").write_bytes(pickle.dumps([dict.fromkeys("abcd")]))
    result = cli("generate", "aqsol", "--from", ".")
    assert result.exit_code == 2
    assert "train.pickle: molecule 0 is not in the official layout" in " ".join(result.stderr.split())
