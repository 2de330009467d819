"""Reads a plug-in's file and the user's own modules that it imports, without running any of them."""

import ast
import hashlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path

from gnnkit.core.errors import InputError
from gnnkit.core.files import read_bytes

# These are libraries even where they are installed from a checkout.
_LIBRARIES = sys.stdlib_module_names | {"gnnkit", "torch", "torch_geometric", "dgl", "numpy"}


@dataclass(frozen=True)
class Source:
    path: Path  # a folder, for a package without `__init__.py`
    text: bytes = b""
    is_package: bool = False

    @property
    def checksum(self) -> str:
        return hashlib.sha256(self.text.replace(b"\r\n", b"\n")).hexdigest()


def is_own(module: str, file: str | None) -> bool:
    """Whether a module is the user's own code rather than part of an installed library."""
    if file is None or module.partition(".")[0] in _LIBRARIES:
        return False
    path, homes = Path(file), [*site.getsitepackages(), sysconfig.get_path("stdlib")]
    installed = {"site-packages", "dist-packages"} & set(path.parts) or any(map(path.is_relative_to, homes))
    return not installed and (path.suffix == ".py" or path.is_dir())


def find_library(package: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return None


def find_own_module(module: str) -> Path | None:
    """The file of a module in the working folder or on Python's path, unless it is an installed one."""
    path = _locate(module, [Path.cwd()])
    return path.resolve() if path and path.is_file() else None


def read_sources(path: Path, written: bytes | None = None) -> tuple[str, dict[str, Source]]:
    """The file's name as a module, and its text with that of every own module that it leads to.

    `written` is the text of a file that exists only in memory.
    """
    root, parts = path.parent, [] if path.name == "__init__.py" else [path.stem.replace(".", "_")]
    packages = []
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        packages.append(root / "__init__.py")
        root, parts = root.parent, [root.name, *parts]
    if not parts or parts[0] in _LIBRARIES:  # a file named dgl.py must still be able to import DGL
        root, parts, packages = path.parent, ["__plugin__"], []
    entry = ".".join(parts)
    waiting = {".".join(parts[: depth + 1]): each for depth, each in enumerate(reversed(packages))}
    waiting[entry] = path

    sources: dict[str, Source] = {}
    folders = [root, Path.cwd()]
    while waiting:
        module, file = waiting.popitem()
        text = written if written and file == path else b"" if file.is_dir() else read_bytes(file)
        sources[module] = Source(file, text, is_package=file.is_dir() or file.name == "__init__.py")
        for named in _imports(module, sources[module]):
            for imported in _expanded(named, folders):
                known = imported in sources or imported in waiting
                if not known and (found := _locate(imported, folders)):
                    waiting[imported] = found
    return entry, sources


def _imports(module: str, source: Source) -> Iterator[str]:
    """Every module that an import statement may mean, wherever it stands, with the packages above it."""
    package = module.split(".") if source.is_package else module.split(".")[:-1]
    for node in ast.walk(_parsed(source.text, source.path)):
        if isinstance(node, ast.Import):
            names = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            names = [[*base, *filter(None, (node.module or "").split(".")), each.name] for each in node.names]
        else:
            continue
        yield from (".".join(name[:depth]) for name in names for depth in range(1, len(name) + 1))


def _expanded(module: str, folders: Sequence[Path]) -> list[str]:
    """`from package import *` also imports the submodules that the package's `__all__` lists."""
    package, _, last = module.rpartition(".")
    if last != "*":
        return [module]
    file = _locate(package, folders) if package else None
    if file is None or file.name != "__init__.py":
        return []
    statements = [list(ast.walk(each)) for each in _parsed(read_bytes(file), file).body]
    listing = [each for each in statements if any(getattr(node, "id", "") == "__all__" for node in each)]
    texts = [node.value for each in listing for node in each if isinstance(node, ast.Constant)]
    return [f"{package}.{text}" for text in texts if isinstance(text, str) and text.isidentifier()]


def _parsed(text: bytes, path: Path) -> ast.Module:
    try:
        return ast.parse(text, str(path))
    except (SyntaxError, ValueError) as error:
        cause = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
        raise InputError(cause, path=path, line=getattr(error, "lineno", None) or None) from error


def _locate(module: str, folders: Sequence[Path]) -> Path | None:
    """Python's own order: a file or package nearby, then its path, then a bare folder nearby."""
    top, *inner = module.split(".")
    if top in _LIBRARIES:
        return None
    nearby = [path for folder in folders if (path := _within(folder, top))]
    found = next((path for path in nearby if path.is_file()), None)
    if found is None and (spec := find_library(top)):
        home = spec.origin or next(iter(spec.submodule_search_locations or ()), None)
        if home is None or not is_own(top, home):
            return None
        found = nearby[0] if nearby and spec.origin is None else Path(home)  # of bare folders, the nearer
    found = found or next(iter(nearby), None)
    for name in inner:
        if found is None or not (found.is_dir() or found.name == "__init__.py"):
            return None
        found = _within(found if found.is_dir() else found.parent, name)
    return found


def _within(folder: Path, name: str) -> Path | None:
    files = (folder / name / "__init__.py", folder / f"{name}.py")
    return next(
        (path for path in files if path.is_file()), folder / name if (folder / name).is_dir() else None
    )
