from pathlib import Path
from typing import Annotated

import typer

from gnnkit.cli import options
from gnnkit.cli.views.output import show_json


def command(
    first: Annotated[Path, typer.Argument(metavar="RUN")],
    second: Annotated[Path, typer.Argument(metavar="RUN")],
    as_json: options.Json = False,
) -> None:
    """Compare two runs' settings, source and scores."""
    from gnnkit.cli.views.runs import show_comparison
    from gnnkit.experiment.compare import compare

    (show_json if as_json else show_comparison)(compare(first, second))
