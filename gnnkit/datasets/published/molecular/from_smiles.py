"""A molecule as each published set describes its own, through RDKit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field
from gnnkit.datasets.published import zinc
from gnnkit.datasets.published.molecular import aqsol, ogb_fields
from gnnkit.datasets.user import molecules
from gnnkit.datasets.user.molecules import Chem

_CHIRAL_TAGS = ("CHI_UNSPECIFIED", "CHI_TETRAHEDRAL_CW", "CHI_TETRAHEDRAL_CCW", "CHI_OTHER")
_STEREO = ("STEREONONE", "STEREOZ", "STEREOE", "STEREOCIS", "STEREOTRANS")


class _Codes(dict[object, int]):
    """What is not listed gets the code after the last."""

    def __init__(self, listed: Sequence[object]) -> None:
        super().__init__((value, code) for code, value in enumerate(listed))

    def __missing__(self, value: object) -> int:
        return len(self)


_ELEMENT, _DEGREE, _CHARGE = _Codes(range(1, 119)), _Codes(range(11)), _Codes(range(-5, 6))
_HYDROGENS, _RADICALS = _Codes(range(9)), _Codes(range(5))
_CHIRAL_TAG = _Codes([Chem.ChiralType.names[name] for name in _CHIRAL_TAGS])
_HYBRID = _Codes([Chem.HybridizationType.names[name] for name in ("SP", "SP2", "SP3", "SP3D", "SP3D2")])
_BOND_TYPE = _Codes([Chem.BondType.names[name] for name in ("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC")])
_BOND_STEREO = _Codes([Chem.BondStereo.names[name] for name in _STEREO])


def describe_as_ogb(molecule: Chem.Mol) -> GraphRecord:
    return molecules.graph_of(molecule, _atom_codes, _bond_codes, ogb_fields.BONDS.shape, int)


def _atom_codes(atom: Chem.Atom) -> tuple[int, ...]:
    return (
        _ELEMENT[atom.GetAtomicNum()],
        _CHIRAL_TAG[atom.GetChiralTag()],
        _DEGREE[atom.GetTotalDegree()],
        _CHARGE[atom.GetFormalCharge()],
        _HYDROGENS[atom.GetTotalNumHs()],
        _RADICALS[atom.GetNumRadicalElectrons()],
        _HYBRID[atom.GetHybridization()],
        atom.GetIsAromatic(),
        atom.IsInRing(),
    )


def _bond_codes(bond: Chem.Bond) -> tuple[int, ...]:
    return _BOND_TYPE[bond.GetBondType()], _BOND_STEREO[bond.GetStereo()], bond.GetIsConjugated()


def describe_as_aqsol(molecule: Chem.Mol) -> GraphRecord:
    return molecules.graph_of(molecule, Chem.Atom.GetSymbol, lambda bond: bond.GetBondType().name.lower(), ())


class Description(NamedTuple):
    fields: tuple[Field, ...]
    describe: Callable[[Chem.Mol], GraphRecord]


_PUBLISHED = (
    Description(zinc.SCHEMA.fields[:2], molecules.describe_as_zinc),
    Description(aqsol.SCHEMA.fields[:2], describe_as_aqsol),
    Description((ogb_fields.ATOMS, ogb_fields.BONDS), describe_as_ogb),
)


def description_for(wanted: Sequence[Field]) -> Description | None:
    """The one that gives a run these inputs of atoms and bonds; None if they are not a molecule's."""
    vocabularies = {field.vocabulary for field in wanted}
    for each in _PUBLISHED:
        if any(field.vocabulary in vocabularies for field in each.fields):
            return each
    named = all(field.name == "x" and field.vocabulary and field.columns for field in wanted)
    return Description((molecules.ATOMS, molecules.BONDS), molecules.describe) if named else None
