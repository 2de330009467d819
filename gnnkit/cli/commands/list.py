from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from gnnkit.cli import options
from gnnkit.cli.views.output import show, show_json, table
from gnnkit.core.folders import runs_folder
from gnnkit.core.names import choose
from gnnkit.core.settings import format_setting
from gnnkit.core.text import printable

Rows = list[dict[str, object]]


def command(
    kind: Annotated[str, typer.Argument(metavar="models|datasets|studies|runs")],
    data_dir: options.DataDir = None,
    runs_dir: options.RunsDir = None,
    catalog: options.Catalog = None,
    as_json: options.Json = False,
) -> None:
    """List your runs, or the models, datasets or studies that ship."""
    listings: dict[str, Callable[[], Rows]] = {
        "models": _models,
        "datasets": lambda: _datasets(data_dir, catalog),
        "studies": _studies,
    }
    kind = choose(kind, [*listings, "runs"], "list")
    if kind == "runs":
        _show_runs(runs_folder(runs_dir), as_json)
        return
    rows = listings[kind]()
    if as_json:
        show_json({kind: rows})
    elif rows:
        listing = table(*rows[0], text_columns=len(rows[0]))
        for row in rows:
            listing.add_row(*(printable(format_setting(value)) if value else "" for value in row.values()))
        show(listing)


def _show_runs(folder: Path, as_json: bool) -> None:
    from gnnkit.cli.views.runs import runs_table
    from gnnkit.experiment.stored_runs import list_runs

    runs = list_runs([folder] if folder.exists() else [])
    if as_json:
        show_json({"runs": runs})
    else:
        show(runs_table(runs) if runs else f"No runs in {printable(str(folder))}.")


def _models() -> Rows:
    from gnnkit.recipes.catalog import list_models

    return [{"name": entry.name, "description": entry.description} for entry in list_models().values()]


def _datasets(data_dir: Path | None, catalog: Path | None) -> Rows:
    from gnnkit.core.ids import short
    from gnnkit.data.catalog import load_catalog
    from gnnkit.data.store import list_versions

    descriptions = {name: entry.description for name, entry in load_catalog(catalog).items()}
    versions: dict[str, list[str]] = {}
    for dataset in list_versions(data_dir):
        versions.setdefault(dataset.name, []).append(short(dataset.content_id))
        descriptions.setdefault(dataset.name, f"Your own, made with {dataset.entry}")
    return [
        {"name": name, "description": description, "stored": versions.get(name, [])}
        for name, description in descriptions.items()
    ]


def _studies() -> Rows:
    from gnnkit.experiment.sweep.study import shipped_studies

    return [{"name": name, "description": description} for name, description in shipped_studies().items()]
