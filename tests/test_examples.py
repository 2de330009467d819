"""Each example's own commands run, on a small stand-in for ZINC, and the docs lead to it."""

import ast
import shlex
from pathlib import Path

import pytest

from tests.molecules import molecules

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_commands_in_its_docstring_run(cli, example):
    if "torch_geometric" in example.read_text():
        pytest.importorskip("torch_geometric")
    molecules("zinc", train=16)
    Path("examples").symlink_to(example.parent)
    docstring = ast.get_docstring(ast.parse(example.read_text()))
    commands = [shlex.split(line)[1:] for line in docstring.splitlines() if line.startswith("gnnkit ")]
    for command in commands:
        result = cli(*command, *["--epochs=1"] * (command[0] == "train"))
        assert result.exit_code == 0, result.stderr
    assert list(Path("runs").rglob("result.json"))
    assert f"(../examples/{example.name})" in (ROOT / "docs" / "extending.md").read_text()
