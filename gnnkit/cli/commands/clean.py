from pathlib import Path
from typing import Annotated

import typer

from gnnkit.cli import options
from gnnkit.cli.views.output import show, show_json
from gnnkit.core.errors import InputError
from gnnkit.core.folders import runs_folder
from gnnkit.core.text import counted


def command(
    folders: Annotated[list[Path] | None, typer.Argument(help="Where to look. Default: all runs.")] = None,
    stale: Annotated[bool, typer.Option("--stale", help="Runs whose plug-ins have changed since.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="Runs that failed.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Delete them. Without it they are only listed.")] = False,
    runs_dir: options.RunsDir = None,
    as_json: options.Json = False,
) -> None:
    """List stale and failed runs, and delete them with --yes.

    With neither --stale nor --failed, it takes both kinds.
    """
    from gnnkit.cli.views.runs import runs_table
    from gnnkit.experiment.stored_runs import remove_run, spent_runs

    for folder in folders or ():
        if not folder.is_dir():
            raise InputError("no such folder", path=folder)
    root = runs_folder(runs_dir)
    searched = folders or ([root] if root.exists() else [])
    runs = spent_runs(searched, stale=stale or not failed, failed=failed or not stale)
    for run in runs if yes else ():
        remove_run(run.path, [root, *(folder.parent for folder in searched)])
    if as_json:
        show_json({"runs": runs, "deleted": yes})
    elif not runs:
        show("Nothing to clean.")
    else:
        count = counted(len(runs), "run")
        show(runs_table(runs), f"Deleted {count}." if yes else f"Add --yes to delete {count}.")
