"""AQSOL: measured solubility in water (Sorkun et al. 2019), as the graphs of Dwivedi et al."""

from collections.abc import Iterator

import numpy as np

from gnnkit.data.records import PARTS, GraphRecord, Split
from gnnkit.data.schema import Field, Schema
from gnnkit.data.splits import Counts
from gnnkit.datasets.published.molecular.subsets import chosen_graphs
from gnnkit.datasets.source import Remarks, Request, StreamedPlan
from gnnkit.datasets.upstream_pickles import categories, expecting_layout
from gnnkit.files.archives import Limits, Member
from gnnkit.files.pickles import load_pickle

VERSION = 1
OPTIONS = {"n", "source"}
Settings = Limits

_ATOMS = (
    "Br C N O Cl Zn F P S Na Al Si Mo Ca W Pb B V Co Mg Bi Fe Ba K Ti Sn Cd I Re Sr H Cu Ni Lu Pr Te Ce Nd "
    "Gd Zr Mn As Hg Sb Cr Se La Dy Y Pd Ag In Li Rh Nb Hf Cs Ru Au Sm Ta Pt Ir Be Ge"
)
ATOMS = tuple(_ATOMS.split())
BONDS = ("none", "single", "double", "aromatic", "triple")

SCHEMA = Schema(
    (
        Field("x", "node", "input", "int64", vocabulary=(ATOMS,)),
        Field("x", "edge", "input", "int64", vocabulary=(BONDS,)),
        Field("y", "graph", "target", "float32"),
    ),
    metric="mae",
)


class Molecules(StreamedPlan):
    schema = SCHEMA

    def __init__(self, request: Request[Limits]) -> None:
        archive = request.files()
        members = [archive.require(f"{part}.pickle") for part in PARTS]
        read = [list(_records(member)) for member in members]
        parts = [[record for record in records if _is_kept(record)] for records in read]
        self.records = [record for records in parts for record in records]
        whole: Split = Counts(*map(len, parts)).split()
        self.kept, split = chosen_graphs(request, whole)
        self.total, self.own_splits = len(self.kept), [split]
        dropped = sum(map(len, read)) - len(self.records)
        change = f"Left out {dropped} molecules whose last atom has no bond, as the benchmark does."
        self.own_remarks = Remarks(changes=[change] if dropped else [])

    def graphs(self) -> Iterator[GraphRecord]:
        return (self.records[number] for number in self.kept)


def _records(member: Member) -> Iterator[GraphRecord]:
    with expecting_layout(member, "the file"):
        molecules = list(load_pickle(member))
    for number, molecule in enumerate(molecules):
        with expecting_layout(member, f"molecule {number}"):
            if isinstance(molecule, dict):
                raise ValueError("it is a dict, as in ZINC, not atoms, bonds, edges and a target")
            atom_types, bond_types, ends, target = molecule
            atoms = categories(atom_types, len(ATOMS), "atom type")
            bonds = categories(bond_types, len(BONDS), "bond type")
            src, dst = categories(ends, len(atoms), "atom").reshape(2, len(bonds))
            solubility = np.array(float(target))
        yield GraphRecord(len(atoms), src, dst, {"x": atoms}, {"x": bonds}, {"y": solubility})


def _is_kept(record: GraphRecord) -> bool:
    """The benchmark counts a graph's nodes by its edges, and drops it where that gives too few."""
    return record.num_nodes - 1 in record.dst


def plan(request: Request[Limits]) -> Molecules:
    return Molecules(request)
