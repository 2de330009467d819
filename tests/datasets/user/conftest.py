from pathlib import Path

import pytest

from gnnkit.datasets.generation.generate import generate


@pytest.fixture
def from_smiles():
    """Imports text or bytes as molecules.csv."""

    def run(content, target="y", name="molecules.csv", *, n=None, seed=None, skip_invalid=False, **settings):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        options = {"n": n, "seed": seed, "skip_invalid": skip_invalid, "settings": settings}
        return generate("smiles", source=name, target=target, **options)

    return run
