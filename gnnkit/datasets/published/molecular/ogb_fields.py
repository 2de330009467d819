"""How OGB describes atoms and bonds (Hu et al. 2020). A category's number is OGB's own code for it."""

import msgspec

from gnnkit.data.schema import Field, Level

OTHER = "other"

_ELEMENTS = (
    "H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se Br Kr "
    "Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm Yb Lu "
    "Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf Es Fm Md No Lr "
    "Rf Db Sg Bh Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og"
)
_YES_OR_NO = ("no", "yes")


def _whole(low: int, high: int) -> tuple[str, ...]:
    return (*map(str, range(low, high + 1)), OTHER)


def _field(level: Level, columns: dict[str, tuple[str, ...]]) -> Field:
    field = Field("x", level, "input", "int64", (len(columns),), tuple(columns.values()), tuple(columns))
    return msgspec.structs.replace(field, traits=("glorot",))


# Where a column means something else than that of a user's molecules, its name differs too.
ATOMS = _field(
    "node",
    {
        "element": (*_ELEMENTS.split(), OTHER),
        "chiral tag": ("none", "clockwise", "anticlockwise", "unknown", OTHER),
        "total degree": _whole(0, 10),
        "charge": _whole(-5, 5),
        "hydrogens": _whole(0, 8),
        "radical electrons": _whole(0, 4),
        "hybridisation": ("sp", "sp2", "sp3", "sp3d", "sp3d2", OTHER),
        "aromatic": _YES_OR_NO,
        "in ring": _YES_OR_NO,
    },
)
BONDS = _field(
    "edge",
    {
        "type": ("single", "double", "triple", "aromatic", OTHER),
        "stereo": ("none", "Z", "E", "cis", "trans", "any"),
        "conjugated": _YES_OR_NO,
    },
)
SMILES = Field("smiles", "graph", "extra", "str")


def target_field(width: int, classes: int | None, names: tuple[str, ...] | None) -> Field:
    """Numbers, where there are no `classes`."""
    shape = () if width == 1 else (width,)
    if classes is None:
        return Field("y", "graph", "target", "float32", shape, columns=names)
    return Field("y", "graph", "target", "int64", shape, (tuple(map(str, range(classes))),) * width, names)
