"""Each example's own commands run, on a small stand-in for ZINC, and the docs lead to it."""

import ast
import builtins
import json
import shlex
from pathlib import Path
from unittest import mock

import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

import gnnkit
from gnnkit.core import progress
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
        result = cli(*command, *{"train": ["--epochs=1"], "sweep": ["--dry-run"]}.get(command[0], []))
        assert result.exit_code == 0, result.stderr
    assert list(Path("runs").rglob("result.json"))
    assert f"(../examples/{example.name})" in (ROOT / "docs" / "extending.md").read_text()


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """What a notebook's kernel runs its cells in, without the cost of another process."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setattr(progress.stderr, "is_jupyter", True)
    with mock.patch.dict(vars(builtins)):
        shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
        yield shell
        shell.cleanup()
        InteractiveShell.clear_instance()


def test_the_notebook_runs_from_top_to_bottom(shell):
    pytest.importorskip("torch_geometric")
    cells = json.loads((ROOT / "examples" / "notebook.ipynb").read_text())["cells"]
    with capture_output() as shown:
        for cell in cells:
            if cell["cell_type"] == "code":
                shell.run_cell("".join(cell["source"])).raise_error()
    pages = [output.data.get("text/html", "") for output in shown.outputs]
    assert any('<progress value="10" max="10"></progress> <code>Sums seed 2' in page for page in pages)
    means = {row.model: row.mean for row in gnnkit.report("runs").rows}
    assert means["Sums"] < means["mlp"] / 2
