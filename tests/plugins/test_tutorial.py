"""The commands of the docs, on a small stand-in for ZINC and for one epoch."""

import re
import shlex
from pathlib import Path

import pytest

from tests.molecules import molecules

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def files(own_folders):
    pytest.importorskip("torch_geometric")
    molecules("zinc", train=16)
    Path("my_layer.py").write_text(blocks("own-layer.md", "python")[0])


def test_from_a_layer_to_the_table(cli):
    pytest.importorskip("dgl")
    Path("study.toml").write_text(blocks("own-layer.md", "toml")[0].replace("= 20", "= 1"))
    printed = {}
    for line in "".join(blocks("own-layer.md", "sh")).replace("--epochs 20", "--epochs 1").splitlines():
        _, command, *arguments = shlex.split(line)
        result = cli(command, *arguments, *["--jobs=1"] * (command == "sweep"))
        assert result.exit_code == 0, result.stderr
        printed[command] = result.stdout
    assert "12 trained, 4 skipped" in printed["sweep"]
    assert "model.layers=" in printed["sweep"].partition("Best on validation")[2]
    assert all(name in printed["report"] for name in (r"\toprule", "gcn", "gin", r"my\_layer.py:MyLayer"))


def test_the_example_studies_can_be_built(cli):
    grid, parts, slurm = blocks("studies.md", "toml")
    for study, runs in ((grid, 12), (parts + slurm, 4)):
        Path("study.toml").write_text(study)
        assert (
            cli("sweep", "study.toml", "--dry-run", "--on=slurm").stdout.strip().endswith(f"{runs} pending")
        )
