"""A SMILES or a mol block as a graph whose atoms and bonds are described by names, through RDKit."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import Field

try:
    from rdkit import Chem, rdBase
    from rdkit.Chem import rdCIPLabeler
except ImportError as error:
    raise InputError(f"reading molecules needs RDKit ({error}): pip install rdkit") from error

OTHER = "other"

_YES_OR_NO = ("no", "yes")
_GEOMETRY = ("none", "E", "Z", OTHER)
_ELEMENTS = Chem.GetPeriodicTable()
_ISOTOPE_SHIFTS = 8
_MAP_NUMBER = re.compile(r":\d+(?=\])")
_UNREAD = {
    "atom-map numbers": _MAP_NUMBER,
    "stereochemistry of allenes or of metal centres": re.compile(r"@(AL|SP|TB|OH)|=\[C@+(:\d+)?\]="),
    "CXSMILES extensions, such as groups of racemic centres": re.compile(r"\s\|"),
}
_CHIRALITY_STEPS = 1_250_000  # RDKit's own suggestion, about a second's work


def _whole(low: int, high: int) -> tuple[str, ...]:
    return (*map(str, range(low, high + 1)), OTHER)


def _field(level: Any, columns: dict[str, tuple[str, ...]]) -> Field:
    return Field("x", level, "input", "int64", (len(columns),), tuple(columns.values()), tuple(columns))


# A run picks these columns, and their categories, by name. So more may be added, and none may change.
ATOMS = _field(
    "node",
    {
        "element": (*map(_ELEMENTS.GetElementSymbol, range(1, 104)), OTHER),
        "degree": _whole(0, 6),
        "charge": _whole(-3, 3),
        "hydrogens": _whole(0, 4),
        "hybridisation": ("s", "sp", "sp2", "sp3", "sp3d", "sp3d2", OTHER),
        "chirality": ("none", "R", "S", "r", "s", OTHER),
        "aromatic": _YES_OR_NO,
        "in ring": _YES_OR_NO,
        "double bond": _GEOMETRY,  # the bond's own, for the models that read no edges
        "isotope": ("none", *_whole(-_ISOTOPE_SHIFTS, _ISOTOPE_SHIFTS)),  # from the commonest one
        "radical electrons": _whole(0, 4),
    },
)
BONDS = _field(
    "edge",
    {
        "type": ("single", "double", "triple", "aromatic", "dative", OTHER),
        "conjugated": _YES_OR_NO,
        "in ring": _YES_OR_NO,
        "geometry": _GEOMETRY,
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
        # Left in, map numbers would tell like atoms apart, and so make stereocentres and scaffolds.
        molecule = Chem.MolFromSmiles(_MAP_NUMBER.sub("", smiles), options)
        if molecule is not None and molecule.GetNumAtoms():
            return molecule
        options.sanitize = False
        cause = _first_problem(Chem.MolFromSmiles(smiles, options)) or "check its symbols, brackets and rings"
    raise ValueError(f"{smiles[:60]!r} is not a valid SMILES: {cause}")


def is_smiles(text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def parse_block(block: str) -> Chem.Mol:
    """Raises ValueError with the cause."""
    with rdBase.BlockLogs():
        molecule = Chem.MolFromMolBlock(block)
        if molecule is None:
            problem = _first_problem(Chem.MolFromMolBlock(block, sanitize=False))
            cause = problem or "check its counts line, and the symbols and columns of its atoms and bonds"
            raise ValueError(f"is not a valid molecule: {cause}")
    if not molecule.GetNumAtoms():
        raise ValueError("has no atoms; if a data item holds its SMILES, add --set smiles_column=NAME")
    return molecule


def has_groups(molecule: Chem.Mol) -> bool:
    """Whether it stands for a mixture or a polymer, which its plain SMILES does not show."""
    groups: Any = molecule.GetStereoGroups()  # RDKit's stubs do not let it be iterated
    mixed = any(each.GetGroupType().name != "STEREO_ABSOLUTE" for each in groups)
    kinds = {each.GetProp("TYPE") for each in Chem.GetMolSubstanceGroups(molecule)}
    return mixed or not kinds <= {"SUP", "DAT", "MUL"}  # these only shorten or label the drawing


def _first_problem(unchecked: Chem.Mol | None) -> str:
    problems = Chem.DetectChemistryProblems(unchecked) if unchecked is not None else ()
    return " ".join(problems[0].Message().split()) if problems else ""


def unread_in(smiles: str) -> Iterator[str]:
    """What it says that no column holds."""
    return (what for what, pattern in _UNREAD.items() if pattern.search(smiles))


def describe(molecule: Chem.Mol) -> GraphRecord:
    """With a name in each column of ATOMS and BONDS."""
    # R, S, E and Z belong to the molecule, whereas `@` and `/` depend on the order in which it is written.
    marked = [bond for bond in _bonds(molecule) if bond.GetStereo() > Chem.BondStereo.STEREOANY]
    if marked or any(atom.GetChiralTag() for atom in _atoms(molecule)):
        with suppress(RuntimeError):
            rdCIPLabeler.AssignCIPLabels(molecule, maxRecursiveIterations=_CHIRALITY_STEPS)
    at_atoms = {
        end: _label(bond) for bond in marked for end in (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx())
    }
    return graph_of(
        molecule,
        lambda atom: _atom_names(atom, at_atoms.get(atom.GetIdx(), "none")),
        _bond_names,
        BONDS.shape,
    )


def describe_as_zinc(molecule: Chem.Mol) -> GraphRecord:
    """With the atom and bond types of the ZINC benchmark, which has no aromatic bonds."""
    molecule = Chem.Mol(molecule)
    try:
        Chem.Kekulize(molecule, canonical=False)  # the form that most of ZINC's own graphs have
    except TypeError:  # an older RDKit, which has no other
        Chem.Kekulize(molecule)
    return graph_of(molecule, _zinc_type, lambda bond: bond.GetBondType().name.lower(), ())


def _atoms(molecule: Chem.Mol) -> list[Chem.Atom]:
    return [molecule.GetAtomWithIdx(index) for index in range(molecule.GetNumAtoms())]


def _bonds(molecule: Chem.Mol) -> list[Chem.Bond]:
    return [molecule.GetBondWithIdx(index) for index in range(molecule.GetNumBonds())]


def graph_of(
    molecule: Chem.Mol,
    of_atom: Callable[[Chem.Atom], object],
    of_bond: Callable[[Chem.Bond], object],
    bond_shape: Sequence[int],
    dtype: type = object,
) -> GraphRecord:
    atoms: Array = np.array([of_atom(atom) for atom in _atoms(molecule)], dtype)
    bonds = _bonds(molecule)
    begin, end = [bond.GetBeginAtomIdx() for bond in bonds], [bond.GetEndAtomIdx() for bond in bonds]
    names: Array = np.array([of_bond(bond) for bond in bonds] * 2, dtype).reshape(-1, *bond_shape)
    src, dst = np.array(begin + end, np.int32), np.array(end + begin, np.int32)
    return GraphRecord(len(atoms), src, dst, {"x": atoms}, {"x": names})


def _label(part: Chem.Atom | Chem.Bond) -> str:
    return part.GetProp("_CIPCode") if part.HasProp("_CIPCode") else "none"


def _atom_names(atom: Chem.Atom, double_bond: str) -> tuple[str, ...]:
    mass = atom.GetIsotope()
    return (
        atom.GetSymbol(),
        str(atom.GetDegree()),
        str(atom.GetFormalCharge()),
        str(atom.GetTotalNumHs()),
        atom.GetHybridization().name.lower(),
        _label(atom),
        _YES_OR_NO[atom.GetIsAromatic()],
        _YES_OR_NO[atom.IsInRing()],
        double_bond,
        str(mass - _ELEMENTS.GetMostCommonIsotope(atom.GetAtomicNum())) if mass else "none",
        str(atom.GetNumRadicalElectrons()),
    )


def _bond_names(bond: Chem.Bond) -> tuple[str, ...]:
    conjugated, in_ring = _YES_OR_NO[bond.GetIsConjugated()], _YES_OR_NO[bond.IsInRing()]
    return bond.GetBondType().name.lower(), conjugated, in_ring, _label(bond)


def _zinc_type(atom: Chem.Atom) -> str:
    """The element, the hydrogens that it must have in brackets, and the sign of its charge."""
    symbol, hydrogens, charge = atom.GetSymbol(), atom.GetNumExplicitHs(), atom.GetFormalCharge()
    counts_hydrogens = hydrogens and (charge or symbol != "N") and atom.GetSmarts().startswith("[")
    parts = [symbol, f"H{hydrogens}" if counts_hydrogens else "", "+" * charge + "-" * -charge]
    return " ".join(filter(None, parts))
