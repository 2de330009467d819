"""The options of commands that spread their work."""

from typing import Annotated

import typer

On = Annotated[str, typer.Option("--on", metavar="local|slurm|ray", help="Where the work runs.")]
Slurm = Annotated[
    list[str] | None,
    typer.Option(
        "--slurm", metavar="KEY=VALUE", help="An option of sbatch, such as gres=gpu:1. May be repeated."
    ),
]


def parse_slurm(assignments: list[str] | None) -> dict[str, str | bool]:
    """Values stay text, and a bare KEY is a flag, such as `exclusive`."""
    parts = (each.partition("=") for each in assignments or [])
    return {key.strip(): value if equals else True for key, equals, value in parts}
