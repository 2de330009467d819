"""The docs' examples run, their links lead somewhere, and they name every setting."""

import re
import shlex
from pathlib import Path

import msgspec
import pytest

from gnnkit.core.spec import SECTIONS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_ci_example_passes_its_gate_and_a_blind_model_fails_it(cli):
    commands = [
        shlex.split(line)[1:]
        for line in (ROOT / "examples" / "ci.sh").read_text().splitlines()
        if line.startswith("gnnkit ")
    ]
    for command in commands:
        result = cli(*command)
        assert result.exit_code == 0, result.stderr
    assert "gcn" in Path("report.md").read_text()
    _, train, gate, _ = commands
    assert cli(*train, "--model", "mlp", "--seeds", "41").exit_code == 0
    assert cli(*gate).exit_code == 1


def test_the_python_example_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "reference.md").read_text(), re.DOTALL)[1], {})
    assert capsys.readouterr().out.count("balanced-accuracy") >= 2


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), anchor


def test_every_setting_is_in_the_table():
    table = (ROOT / "docs" / "training.md").read_text()
    for section, kind in SECTIONS.items():
        for field in msgspec.structs.fields(kind):
            assert f"`{section}.{field.name}" in table
