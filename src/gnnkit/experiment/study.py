"""Reads a study: datasets x models x settings x seeds."""

from pathlib import Path

from gnnkit.core.files import read_toml

_SHIPPED = Path(__file__).parent.parent / "studies"


def shipped_studies() -> dict[str, str]:
    """The description of each study that comes with gnnkit, by name."""
    return {path.stem: read_toml(path).get("description", "") for path in sorted(_SHIPPED.glob("*.toml"))}
