"""DGL, imported only on use."""

import importlib
import os
from types import ModuleType

from gnnkit.core.errors import InputError


def import_dgl() -> ModuleType:
    # Without this, DGL's first import prints a notice and writes a file into the home folder.
    os.environ["DGLBACKEND"] = "pytorch"
    try:
        return importlib.import_module("dgl")
    except (ImportError, OSError, RuntimeError) as error:
        raise InputError(
            f"this needs DGL, which does not import here ({error}). "
            "DGL 1.1.3 works on the CPU with Python 3.11: pip install dgl==1.1.3"
        ) from error
