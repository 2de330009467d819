"""What a table's rows are called: in full for programs, and briefly in print, with the detail below."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gnnkit.reporting.labels import Variant, assignments, common, omit, tell_apart, with_details
from gnnkit.reporting.rows import Row, distinct


def edited_code(rows: list[Row]) -> dict[str, list[str]]:
    """The versions of each model or function that has several."""
    versions = defaultdict(set)
    for row in rows:
        for name, version in row.versions.items():
            versions[name].add(version)
    return {name: sorted(each) for name, each in versions.items() if len(each) > 1}


def mark_edits(rows: list[Row]) -> None:
    """Over the whole report, since one line of the table by datasets could hide an edit between two."""
    edited = edited_code(rows)
    for row in rows if edited else ():
        edits = distinct(version for name, version in row.versions.items() if name in edited)
        row.variant = replace(row.variant, edits=tuple(edits))


def label_rows(rows: list[Row]) -> None:
    """Before any filter, so that a label means the same row whatever is shown."""
    variants = [row.variant for row in rows]
    labels = tell_apart(variants)
    unmarked = [replace(each, title=None, edits=()) for each in variants]
    by_changes_alone = labels if unmarked == variants else tell_apart(unmarked)
    name_rows(rows)
    for row, label, alias in zip(rows, labels, by_changes_alone, strict=True):
        row.label, row.aliases = label, [alias, row.name]


def name_rows(rows: list[Row]) -> None:
    """A recipe stands for its settings, and a tuned model that has one row here for what was chosen."""
    shared, counts = common([row.changes for row in rows]), Counter(row.variant.method for row in rows)
    brief = []
    for row in rows:
        chosen = row.winner and row.trials > 1 and counts[row.variant.method] == 1
        brief.append(replace(row.variant, changes={} if chosen else _own(row.variant, shared)))
    for row, name in zip(rows, tell_apart(brief), strict=True):
        row.name = name


def _own(variant: Variant, shared: dict[str, Any]) -> dict[str, Any]:
    return omit(variant.brief_changes, shared) if variant.changes != shared or variant.departures else {}


def spelt_out(subject: str, row: Row, settings: list[str]) -> str:
    if row.variant.title:
        return f"{subject} is {with_details(row.model, settings)}."
    return f"{subject} has {', '.join(settings)}."


def own_details(rows: list[Row]) -> Iterator[str]:
    """What a label stands for, and what a search chose."""
    shared = common([row.changes for row in rows])
    for row in rows:
        own = assignments(_own(row.variant, shared))
        if row.variant.title or any(each not in row.name for each in own):
            yield spelt_out(row.name, row, own)


def shared_details(rows: list[Row]) -> Iterator[str]:
    """What the recipes set, and what all rows share."""
    shared = common([row.changes for row in rows])
    of_recipes: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for row in rows:
        variant = row.variant
        if variant.departures is not None and variant.recipe:
            of_recipes[variant.recipe, row.model] |= omit(row.changes, {*variant.departures, *shared})
    holders = defaultdict(list)
    for (recipe, model), values in of_recipes.items():
        holders[recipe, ", ".join(sorted(assignments(values)))].append(model)
    for (recipe, settings), models in holders.items():
        if settings:
            yield f"Recipe {recipe} for {', '.join(distinct(models))}: {settings}."
    if everywhere := assignments(shared):
        yield f"Changed from the default recipe throughout: {', '.join(everywhere)}."
