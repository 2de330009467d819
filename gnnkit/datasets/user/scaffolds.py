"""A molecule's Bemis-Murcko scaffold, whatever the form in which the compound was recorded."""

import hashlib
from functools import cache
from typing import Any

from rdkit import Chem, rdBase
from rdkit.Chem.MolStandardize import rdMolStandardize
from rdkit.Chem.SaltRemover import SaltRemover
from rdkit.Chem.Scaffolds.MurckoScaffold import GetScaffoldForMol


def scaffold_id(molecule: Chem.Mol) -> int:
    """Equal for a compound's salts, charged forms, isotopes and stereoisomers, and for all without rings."""
    salts, uncharger = _tools()
    with rdBase.BlockLogs():
        pieces: Any = [molecule]
        if len(Chem.GetMolFrags(molecule)) > 1:
            with_rings = [each for each in _pieces(molecule) if each.GetRingInfo().NumRings()]
            neutral = [uncharger.uncharge(each) for each in with_rings]
            pieces = [each for each in neutral if salts.StripMol(each).GetNumAtoms()] or neutral
        scaffolds = [uncharger.uncharge(GetScaffoldForMol(each)) for each in pieces]
    ranked = ((each.GetNumAtoms(), Chem.MolToSmiles(each, isomericSmiles=False)) for each in scaffolds)
    _, largest = max(ranked, default=(0, ""))
    return int.from_bytes(hashlib.sha256(largest.encode()).digest()[:8], "little", signed=True)


def _pieces(molecule: Chem.Mol) -> Any:
    return Chem.GetMolFrags(molecule, asMols=True)


@cache
def _tools() -> tuple[Any, Any]:
    return SaltRemover(), rdMolStandardize.Uncharger()
