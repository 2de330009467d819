"""A split as DGL's and PyG's users hold it: masks, indices or part numbers, of one fold or several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.progress import log
from gnnkit.data.records import PARTS, Array, Fields, GraphRecord, Split
from gnnkit.data.schema import LEVELS, Level
from gnnkit.datasets.user.common import SPLIT, stored_order
from gnnkit.datasets.user.saved.fields import MASKS, TARGETS
from gnnkit.datasets.user.saved.typed import TypedRecord
from gnnkit.datasets.user.splits import NO_PART, SPELLINGS, as_split, part_or_none, with_validation

_LEVEL_WORDS: dict[str, Level] = {
    **dict.fromkeys(("node", "nodes", "nid", "nids"), "node"),
    **dict.fromkeys(("edge", "edges", "eid", "eids"), "edge"),
    **dict.fromkeys(("graph", "graphs"), "graph"),
}
_INDEX_WORDS = {"idx", "idxs", "index", "indices", "id", "ids", "nid", "nids", "eid", "eids"}
_OTHER_WORDS = {"mask", "masks", "is", "set", "data", "dataset"}


class PartKey(NamedTuple):
    """What a name such as `idx_train` or `edge_valid_mask` says."""

    part: int
    level: Level | None
    of_indices: bool

    @property
    def mask(self) -> str:
        return MASKS[self.part]

    def lists_rows(self, values: Array) -> bool:
        """Indices index a tensor as a mask does, so they are often kept under a mask's name."""
        return values.dtype.kind in "iu" and (self.of_indices or values.max(initial=0) > 1)


def part_key(key: object) -> PartKey | None:
    words = str(key).lower().split("_")
    rest = [word for word in words if word not in {*_LEVEL_WORDS, *_INDEX_WORDS, *_OTHER_WORDS}]
    if len(rest) != 1 or rest[0] not in SPELLINGS:
        return None
    level = next((_LEVEL_WORDS[word] for word in words if word in _LEVEL_WORDS), None)
    return PartKey(SPELLINGS[rest[0]], level, not _INDEX_WORDS.isdisjoint(words))


def mask_of(key: str, indices: Array, count: int, level: Level) -> Array:
    """Each row of a matrix of indices is a fold, and becomes a column."""
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        wrong = indices.min() if indices.min() < 0 else indices.max()
        raise InputError(f"{key!r} names {level} {wrong}, but the {level}s run from 0 to {count - 1}")
    if indices.ndim == 2 and indices.shape[1] > 1:
        return np.stack([mask_of(key, fold, count, level) for fold in indices], axis=1)
    mask = np.zeros(count, bool)
    mask[indices.ravel()] = True
    return mask


def with_labels(records: list[GraphRecord], labels: Mapping[str, Array]) -> list[GraphRecord]:
    """Arrays saved beside the graphs have a row for each graph, or for each node or edge of just one."""
    counts: dict[Level, int] = {"graph": len(records)}
    if len(records) == 1:
        counts |= {"node": records[0].num_nodes, "edge": len(records[0].src)}
    found: dict[Level, dict[str, Array]] = {level: {} for level in LEVELS}
    for key, values in labels.items():
        if (
            len(records) == 1
            and isinstance(records[0], TypedRecord)
            and values.size > 1
            and values.shape[0] > 1
        ):
            raise InputError(
                f"{key!r} is beside the graph, so its type is unknown; put it in that type's data"
            )
        fitting = [level for level, count in counts.items() if values.shape[:1] == (count,)]
        if (said := part_key(key)) and said.lists_rows(values):
            level = (said.level or "node") if len(records) == 1 else "graph"
            found[level][key] = mask_of(key, values, counts[level], level)
        elif fitting and values.dtype.kind in "biufcU":
            found[max(fitting, key=lambda each: key.startswith(f"{each}_"))][key] = values
        elif said or key in TARGETS:
            raise InputError(
                f"the labels {key!r} have shape {values.shape}, but there are {len(records)} graphs"
            )
        else:
            log.warning("%r is left out, as it has no row for each graph", key)
    for level, arrays in found.items():
        for key in arrays.keys() & records[0].fields(level).keys() if records else ():
            raise InputError(f"{key!r} is both in the graphs and beside them; keep one")
    return [
        replace(
            record,
            node={**record.node, **found["node"]},
            edge={**record.edge, **found["edge"]},
            graph={**record.graph, **{key: values[number, ...] for key, values in found["graph"].items()}},
        )
        for number, record in enumerate(records)
    ]


def with_usual_names(record: GraphRecord) -> GraphRecord:
    """Each level's masks under the names in MASKS, and its part numbers under SPLIT."""
    node, edge, graph = (_renamed(record.fields(level), level) for level in LEVELS)
    if isinstance(record, TypedRecord):
        by_type = record.arrays.items()
        arrays = {level: {kind: _renamed(own[kind], level) for kind in own} for level, own in by_type}
        record = replace(record, arrays=arrays)
    return replace(record, node=node, edge=edge, graph=graph)


def _renamed(given: Fields, level: Level) -> Fields:
    fields, first_key = dict[str, Array](), dict[str, str]()
    for key, values in given.items():
        said = part_key(key) if values.dtype.kind in "biuf" else None
        name = said.mask if said else SPLIT if key.lower().removeprefix(f"{level}_") == SPLIT else key
        if name in fields and not np.array_equal(fields[name], values):
            first, second = sorted([first_key[name], key], key=len)
            raise InputError(f"{first!r} and {second!r} both split the {level}s, and differ; keep one")
        fields[name], first_key[name] = values, key
    return fields


def with_split_of(record: GraphRecord, level: Level, kind: str) -> GraphRecord:
    """One type's masks as the whole level's, in which the other types are in no part."""
    assert isinstance(record, TypedRecord)
    names, own = list(record.sizes[level]), record.arrays[level].get(kind, {})
    lifted = {}
    for key in own.keys() & {SPLIT, *MASKS}:
        values, rows = own[key], record.type_numbers(level, names) == names.index(kind)
        values = values.astype(np.promote_types(values.dtype, np.int8))
        outside = "" if values.dtype.kind == "U" else NO_PART if key == SPLIT else 0
        lifted[key] = np.full((len(rows), *values.shape[1:]), outside, values.dtype)
        lifted[key][rows] = values
    return replace(record, node=lifted) if level == "node" else replace(record, edge=lifted)


def gives_split(record: GraphRecord, level: Level) -> bool:
    return any(key in record.fields(level) for key in (SPLIT, *MASKS))


def parts_of(record: GraphRecord, level: Level) -> Array:
    """Positions in PARTS, with a row for each node, edge or graph and a column for each fold."""
    rows = {"node": record.num_nodes, "edge": len(record.src), "graph": 1}[level]
    if not rows:
        return np.empty((0, 1), np.int8)
    given = {key: v.reshape(rows, -1) for key, v in record.fields(level).items() if key in (SPLIT, *MASKS)}
    folds = max((values.shape[1] for values in given.values()), default=1)
    if any(values.shape[1] not in (1, folds) for values in given.values()):
        raise ValueError(f"its masks hold different numbers of splits, up to {folds}")
    parts = np.full((rows, folds), NO_PART, np.int8)
    for number, key in enumerate(MASKS):
        if key in given:
            if not np.isin(given[key], (0, 1)).all():
                raise ValueError(f"{key} holds other values than 0 and 1")
            mask = np.broadcast_to(given[key].astype(bool), parts.shape)
            if (parts[mask] != NO_PART).any():
                raise ValueError(f"{key} shares {level}s with another mask")
            parts[mask] = number
    if SPLIT not in given:
        if level == "graph" and not given:
            raise ValueError("it has no split, and other graphs have one")
        return parts
    numbered = np.broadcast_to(_part_numbers(given[SPLIT]), parts.shape)
    if ((parts != NO_PART) & (parts != numbered)).any():
        raise ValueError("its split and its masks differ; keep one of them")
    return numbered


def _part_numbers(split: Array) -> Array:
    if split.dtype.kind == "U":
        return np.vectorize(part_or_none, [np.int8])(split)
    for wrong in split[~np.isin(split, range(NO_PART, len(PARTS)))][:1]:
        raise ValueError(f"its split is {wrong}, not 0 (train), 1 (val) or 2 (test)")
    return split.astype(np.int8)


def folds_of(records: Sequence[GraphRecord], level: Level) -> list[Split]:
    """Where the graphs hold several splits. Raises ValueError as `parts_of` does."""
    tables = [parts_of(each, level)[stored_order(each) if level == "edge" else ...] for each in records]
    folds = max(table.shape[1] for table in tables)
    if any(table.shape[1] not in (1, folds) for table in tables):
        raise InputError(f"its graphs hold different numbers of splits, up to {folds}")
    parts = np.concatenate([np.broadcast_to(table, (len(table), folds)) for table in tables])
    columns = parts.T if folds > 1 else ()
    return [as_split(each if level == "edge" else with_validation(each), level) for each in columns]
