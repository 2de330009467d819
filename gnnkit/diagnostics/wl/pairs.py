"""Counts over given pairs of graphs, such as BREC's: pair k is graphs 2k and 2k + 1."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose
from gnnkit.core.progress import log, track
from gnnkit.core.text import counted
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Schema

Chosen = Mapping[int, str]  # each pair's family, or ""


@dataclass(frozen=True)
class Family:
    pairs: int
    separated_pairs: int


@dataclass(frozen=True)
class PairCount:
    """`separated` and `unreliable` list pairs by their numbers. Only the paired test has failures."""

    source: str
    test: str
    graphs: int
    pairs: int
    separated_pairs: int
    undistinguished_pairs: int
    families: dict[str, Family]
    separated: list[int]
    layers: int | None = None
    reliability_failures: int | None = None
    unreliable: list[int] | None = None


def chosen_pairs(name: str, graphs: int, family_of_graph: Sequence[str], families: Sequence[str]) -> Chosen:
    if families and not family_of_graph:
        raise InputError(f"--family goes with brec, and {name} has no families")
    if graphs % 2:
        raise InputError(f"--pairs needs an even number of graphs, and {name} has {graphs:,}")
    wanted = {choose(each, dict.fromkeys(family_of_graph), "family") for each in families}
    every = enumerate(family_of_graph[::2] or [""] * (graphs // 2))
    return {pair: family for pair, family in every if family in wanted or not wanted}


def count_by_classes(name: str, test: str, chosen: Chosen, classes: Array, layers: int | None) -> PairCount:
    """`classes` are those of the chosen pairs' graphs."""
    differ = classes[0::2] != classes[1::2]
    return _count(
        name, test, chosen, [pair for pair, each in zip(chosen, differ, strict=True) if each], layers
    )


def count_by_training(
    name: str,
    graphs: GraphColumns,
    schema: Schema,
    chosen: Chosen,
    model: str,
    seed: int,
    overrides: Mapping[str, Any],
) -> PairCount:
    from gnnkit.diagnostics.wl.paired_test import compare  # these need torch
    from gnnkit.diagnostics.wl.subject import Subject

    subject = Subject(model, name, schema, overrides, trains=True)
    separated, unreliable = list[int](), list[int]()
    with track("wl: pairs", len(chosen)) as progress:
        for pair in chosen:
            found = compare(subject, graphs, pair, seed)
            separated += [pair] * found.separates
            unreliable += [pair] * (not found.is_reliable)
            progress.advance(status=f"{len(separated)} separated")
    if unreliable:
        log.warning(
            "On %s, %s told a graph from its own relabelled copies. By BREC's rule that voids the count.",
            *(counted(len(unreliable), "pair"), model),
        )
    count = _count(
        name, f"paired test of {model}, seed {seed}", chosen, separated, subject.settings.model.layers
    )
    return replace(count, reliability_failures=len(unreliable), unreliable=unreliable)


def _count(name: str, test: str, chosen: Chosen, separated: list[int], layers: int | None) -> PairCount:
    sizes, found = Counter(chosen.values()), Counter(chosen[pair] for pair in separated)
    families = {family: Family(size, found[family]) for family, size in sizes.items() if family}
    pairs, parted = len(chosen), len(separated)
    return PairCount(name, test, 2 * pairs, pairs, parted, pairs - parted, families, separated, layers)
