"""`gnnkit --help` gives each command's whole summary."""

import inspect

import pytest
import typer
from typer.testing import CliRunner

from gnnkit.cli.app import build_app


@pytest.mark.parametrize("width", [50, 80, 120])
def test_no_summary_is_cut_off(width):
    app = build_app()
    printed = CliRunner().invoke(app, ["--help"], terminal_width=width).stdout.partition("Commands:\n")[2]
    commands = typer.main.get_command(app).commands
    assert "train" in commands and "..." not in printed
    for name, command in commands.items():
        summary = inspect.getdoc(command.callback).partition("\n\n")[0]
        assert "".join(f"{name} {summary}".split()) in "".join(printed.split())
    if width >= 80:
        assert len(printed.splitlines()) == len(commands), "keep a summary to one line"
