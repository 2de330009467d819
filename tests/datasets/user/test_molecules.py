from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem

from gnnkit.datasets.user import molecules
from gnnkit.datasets.user.scaffolds import scaffold_id

COMPOUNDS = [
    "C/C=C/c1cc[nH]c1",
    "C[C@H](N)Cc1ccncc1",
    "CC(C)N1CCC(=O)C1",
    "Cn1ccnc1/C=N\\O",
    "C[N+]1(C)CCOCC1",
]


def stored_atoms(from_smiles, rows):
    dataset = from_smiles("smiles,y\n" + "".join(f"{each},0.5\n" for each in rows))
    return [sorted(dataset.graph(k).node["x"].tolist()) for k in range(len(dataset))]


def described(smiles):
    record = molecules.describe(molecules.parse(smiles))
    return sorted(record.node["x"].tolist()), sorted(record.edge["x"].tolist())


@pytest.mark.parametrize(
    "different",
    [
        ["C/C=C/Cl", "C/C=C\\Cl", "CC=CCl"],
        ["C[C@H]1CC[C@@H](C)CC1", "C[C@H]1CC[C@H](C)CC1", "CC1CCC(C)CC1"],
        ["CI", "C[125I]", "C[131I]", "[13CH3]I"],
        [f"C/C=C{side}[C{turn}H](O)CC" for side in "/\\" for turn in ("@", "@@")],
    ],
)
def test_isomers_differ_even_for_a_model_that_reads_no_edges(from_smiles, different):
    assert all(first != second for first, second in combinations(stored_atoms(from_smiles, different), 2))


@pytest.mark.parametrize(("smiles", "name"), [("C/C=C/Cl", "E"), ("F/C=C\\F", "Z"), ("C/C(Br)=C/Cl", "Z")])
def test_a_double_bond_is_named_by_the_priority_rules(smiles, name):
    assert [bond[-1] for bond in described(smiles)[1] if bond[0] == "double"] == [name, name]


@settings(max_examples=25)
@given(st.sampled_from(COMPOUNDS), st.randoms())
def test_neither_atom_order_nor_map_numbers_change_a_molecule(smiles, rng):
    molecule = Chem.MolFromSmiles(smiles)
    order = rng.sample(range(molecule.GetNumAtoms()), molecule.GetNumAtoms())
    for atom, number in zip(molecule.GetAtoms(), order, strict=True):
        atom.SetAtomMapNum(number)
    mapped = Chem.MolToSmiles(Chem.RenumberAtoms(molecule, order), canonical=False)
    assert described(mapped) == described(smiles)
    assert scaffold_id(molecules.parse(mapped)) == scaffold_id(molecules.parse(smiles))
    types = [sorted(molecules.describe_as_zinc(molecules.parse(each)).node["x"]) for each in (mapped, smiles)]
    assert types[0] == types[1]


def test_map_numbers_make_no_stereocentre():
    assert described("[CH3:1][C@H:3]([CH3:2])O") == described("CC(C)O")


def test_the_forms_of_a_compound_share_a_scaffold():
    tosylate = "Cc1ccc(S(=O)(=O)[O-])cc1"
    families = [
        ["Cc1ccncc1", "C[n+]1ccccc1.[I-]", f"c1cc[nH+]cc1.{tosylate}", "[2H]c1cc[15n]cc1", "CC1=CC=NC=C1.O"],
        ["C1CC1N", f"{tosylate}.[NH3+]C1CC1", "C[C@H]1C[C@@H]1N"],
        ["c1ccccc1", f"{tosylate}.[Na+]"],
        ["CCO", "[Na+].[Cl-]"],
    ]
    ids = [{scaffold_id(molecules.parse(each)) for each in family} for family in families]
    assert list(map(len, ids)) == [1] * 4 and len(set.union(*ids)) == 4
