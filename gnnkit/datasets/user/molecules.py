"""A SMILES string as a graph whose atoms and bonds are described by names, through RDKit."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field

try:
    from rdkit import Chem, rdBase
    from rdkit.Chem import rdCIPLabeler
    from rdkit.Chem.Scaffolds import MurckoScaffold
except ImportError as error:
    raise InputError(f"reading SMILES needs RDKit ({error}): pip install rdkit") from error

OTHER = "other"

_YES_OR_NO = ("no", "yes")
_CHIRALITY_STEPS = 1_250_000  # RDKit's own suggestion, about a second's work


def _whole(low: int, high: int) -> tuple[str, ...]:
    return (*map(str, range(low, high + 1)), OTHER)


def _field(level: Any, columns: dict[str, tuple[str, ...]]) -> Field:
    return Field("x", level, "input", "int64", (len(columns),), tuple(columns.values()), tuple(columns))


ATOMS = _field(
    "node",
    {
        "element": (*map(Chem.GetPeriodicTable().GetElementSymbol, range(1, 104)), OTHER),
        "degree": _whole(0, 6),
        "charge": _whole(-3, 3),
        "hydrogens": _whole(0, 4),
        "hybridisation": ("s", "sp", "sp2", "sp3", "sp3d", "sp3d2", OTHER),
        "chirality": ("none", "R", "S", OTHER),
        "aromatic": _YES_OR_NO,
        "in ring": _YES_OR_NO,
    },
)
BONDS = _field(
    "edge",
    {
        "type": ("single", "double", "triple", "aromatic", OTHER),
        "conjugated": _YES_OR_NO,
        "in ring": _YES_OR_NO,
    },
)


def parse(smiles: str) -> Chem.Mol:
    """Raises ValueError with the cause."""
    if not smiles.isascii():  # RDKit would drop such characters at either end
        raise ValueError(f"{smiles[:60]!r} is not a SMILES: it has a character outside ASCII")
    if not smiles.isprintable():  # and would read no further than a line break
        raise ValueError(f"{smiles[:60]!r} is not a SMILES: it has a line break or a control character")
    options: Any = Chem.SmilesParserParams()
    options.parseName = False  # or `CC O` would be ethane, with the name O
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles, options)
        if molecule is not None and molecule.GetNumAtoms():
            return molecule
        options.sanitize = False
        unchecked = Chem.MolFromSmiles(smiles, options)
        problems = Chem.DetectChemistryProblems(unchecked) if unchecked is not None else ()
    cause = " ".join(problems[0].Message().split()) if problems else "check its symbols, brackets and rings"
    raise ValueError(f"{smiles[:60]!r} is not a valid SMILES: {cause}")


def describe(molecule: Chem.Mol) -> GraphRecord:
    """With a name in each column of ATOMS and BONDS."""
    # R and S belong to the molecule, whereas `@` and `@@` depend on the order in which it is written.
    if any(atom.GetChiralTag() for atom in _atoms(molecule)):
        with suppress(RuntimeError):
            rdCIPLabeler.AssignCIPLabels(molecule, maxRecursiveIterations=_CHIRALITY_STEPS)
    return _graph(molecule, _atom_names, _bond_names, BONDS.shape)


def describe_as_zinc(molecule: Chem.Mol) -> GraphRecord:
    """With the atom and bond types of the ZINC benchmark, which has no aromatic bonds."""
    molecule = Chem.Mol(molecule)
    try:
        Chem.Kekulize(molecule, canonical=False)  # the form that most of ZINC's own graphs have
    except TypeError:  # an older RDKit, which has no other
        Chem.Kekulize(molecule)
    return _graph(molecule, _zinc_type, lambda bond: bond.GetBondType().name.lower(), ())


def scaffold_id(molecule: Chem.Mol) -> int:
    """Equal for molecules of one Bemis-Murcko scaffold. All those without rings share one."""
    scaffold = Chem.MolToSmiles(MurckoScaffold.GetScaffoldForMol(molecule), isomericSmiles=False)
    return int.from_bytes(hashlib.sha256(scaffold.encode()).digest()[:8], "little", signed=True)


def _atoms(molecule: Chem.Mol) -> list[Chem.Atom]:
    return [molecule.GetAtomWithIdx(index) for index in range(molecule.GetNumAtoms())]


def _graph(
    molecule: Chem.Mol,
    of_atom: Callable[[Chem.Atom], object],
    of_bond: Callable[[Chem.Bond], object],
    bond_shape: Sequence[int],
) -> GraphRecord:
    atoms = np.array([of_atom(atom) for atom in _atoms(molecule)], object)
    bonds = [molecule.GetBondWithIdx(index) for index in range(molecule.GetNumBonds())]
    begin, end = [bond.GetBeginAtomIdx() for bond in bonds], [bond.GetEndAtomIdx() for bond in bonds]
    names = np.array([of_bond(bond) for bond in bonds] * 2, object).reshape(-1, *bond_shape)
    src, dst = np.array(begin + end, np.int32), np.array(end + begin, np.int32)
    return GraphRecord(len(atoms), src, dst, {"x": atoms}, {"x": names})


def _atom_names(atom: Chem.Atom) -> tuple[str, ...]:
    chirality = atom.GetProp("_CIPCode") if atom.HasProp("_CIPCode") else "none"
    return (
        atom.GetSymbol(),
        str(atom.GetDegree()),
        str(atom.GetFormalCharge()),
        str(atom.GetTotalNumHs()),
        atom.GetHybridization().name.lower(),
        chirality,
        _YES_OR_NO[atom.GetIsAromatic()],
        _YES_OR_NO[atom.IsInRing()],
    )


def _bond_names(bond: Chem.Bond) -> tuple[str, ...]:
    return bond.GetBondType().name.lower(), _YES_OR_NO[bond.GetIsConjugated()], _YES_OR_NO[bond.IsInRing()]


def _zinc_type(atom: Chem.Atom) -> str:
    """The element, the hydrogens written in its brackets, and the sign of its charge."""
    symbol, hydrogens, charge = atom.GetSymbol(), atom.GetNumExplicitHs(), atom.GetFormalCharge()
    counts_hydrogens = hydrogens and (charge or symbol != "N")
    parts = [symbol, f"H{hydrogens}" if counts_hydrogens else "", "+" * charge + "-" * -charge]
    return " ".join(filter(None, parts))
