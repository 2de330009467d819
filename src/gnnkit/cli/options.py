"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document instead of text.")]
DataDir = Annotated[
    Path | None, typer.Option("--data-dir", help="Where datasets live: GNNKIT_DATA, or else ./data.")
]
RunsDir = Annotated[
    Path | None, typer.Option("--runs-dir", help="Where runs live: GNNKIT_RUNS, or else ./runs.")
]
Catalog = Annotated[
    Path | None, typer.Option("--catalog", help="A TOML file of your own datasets, added to the catalogue.")
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated.")
]
