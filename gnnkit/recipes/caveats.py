"""What a user should know of published settings that have a known fault."""

import functools
from pathlib import Path
from typing import Any

from gnnkit.core.files import read_toml
from gnnkit.core.settings import flatten
from gnnkit.core.spec import Settings


@functools.cache
def _listed() -> list[dict[str, Any]]:
    return read_toml(Path(__file__).with_name("training.toml"))["caveats"]


def caveats(settings: Settings) -> list[str]:
    """They follow from the settings alone, so stored runs and records get them too."""
    flat = settings.flat().items()
    return [each["text"] for each in _listed() if flatten(each["when"]).items() <= flat]
