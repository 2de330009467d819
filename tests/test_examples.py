"""Each example's own commands run, on a small stand-in for ZINC, and the docs lead to it."""

import ast
import shlex
from pathlib import Path

import nbclient
import nbformat
import pytest

import gnnkit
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


def test_the_notebook_runs_from_top_to_bottom_in_a_kernel(tmp_path, monkeypatch):
    pytest.importorskip("torch_geometric")
    for variable in ("JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path / "jupyter"))
    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", as_version=4)
    nbclient.NotebookClient(notebook).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = [output.get("data", {}).get("text/html", "") for output in outputs]
    assert sum('<progress value="10" max="10">' in page for page in pages) == 4
    means = {row.model: row.mean for row in gnnkit.report("runs").rows}
    assert means["Sums"] < means["mlp"] / 2
