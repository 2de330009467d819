"""docs/architecture.md stays a true map of the package."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "gnnkit"
PAGE = (ROOT / "docs" / "architecture.md").read_text()


def test_the_files_that_it_names_exist():
    named = {path for path in re.findall(r"`(\w+/[\w/]+\.(?:py|toml))`", PAGE) if "NAME" not in path}
    assert named and not {path for path in named if not ((PACKAGE / path).exists() or (ROOT / path).exists())}


def test_the_tables_that_it_names_are_where_it_says():
    named = re.findall(r"`([A-Z]+)` in `([\w/]+\.py)`", PAGE)
    assert named
    for table, path in named:
        assert re.search(rf"^{table}\b", (PACKAGE / path).read_text(), re.MULTILINE), table


def test_it_names_every_package():
    packages = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert not packages - set(re.findall(r"`(\w+)`", PAGE.partition("## Names")[0]))
