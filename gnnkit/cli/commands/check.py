from typing import Annotated

import typer
from rich.text import Text

from gnnkit.cli import options
from gnnkit.cli.views.output import show, show_json, table
from gnnkit.core.errors import GnnkitError
from gnnkit.core.settings import parse_assignments

_VERDICTS = {True: Text("ok", "green"), False: Text("FAILED", "bold red"), None: Text("unknown", "yellow")}


def command(
    model: Annotated[str, typer.Argument(help="file.py:Class, module:Class, or a built-in model.")],
    links: Annotated[bool, typer.Option("--links", help="Try it on link prediction.")] = False,
    assignments: options.Assignments = None,
    data_dir: options.DataDir = None,
    runs_dir: options.RunsDir = None,
    as_json: options.Json = False,
) -> None:
    """Look for the faults in a model that training would hide.

    It runs on a few small graphs, and needs no dataset.
    """
    from gnnkit.diagnostics.check.check import check

    checks = check(model, settings=parse_assignments(assignments or []), links=links)
    if as_json:
        show_json({"checks": checks})
    else:
        rows = table("check", "result", "detail", text_columns=3)
        for each in checks:
            rows.add_row(each.name, Text("note", "dim") if each.note else _VERDICTS[each.passed], each.detail)
        show(rows)
    if failed := [each.name for each in checks if each.passed is False]:
        raise GnnkitError(f"{model} failed {', '.join(failed)}")
