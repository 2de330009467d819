"""Users' own code, found and hashed without being imported.

A plug-in is `file.py:Class`, `module:Class`, a name in the entry-point group `gnnkit.layers`, or a class.
"""

import functools
import importlib.metadata
import sys
from dataclasses import dataclass
from pathlib import Path

from gnnkit.core.errors import InputError
from gnnkit.core.ids import file_checksum, id_of, short
from gnnkit.core.names import normalise
from gnnkit.core.spec import RunSpec
from gnnkit.plugins.cells import has_module, public_home, write_out
from gnnkit.plugins.sources import Source, find_library, find_own_module, is_own, read_sources

ENTRY_POINT_GROUP = "gnnkit.layers"


@dataclass(frozen=True)
class Plugin:
    """`sources` is the text that was hashed, by module; a class of an installed package has none.

    That text is what gets imported, here or on a worker, so runs under way outlast an edit of the file.
    """

    given: str
    name: str
    module: str
    class_name: str
    source_id: str
    sources: dict[str, Source]


# The code that the user named just now. A stored run alone never causes any to be imported.
Plugins = tuple[Plugin, ...]


@functools.cache
def installed_layers() -> dict[str, str]:
    """`module:Class` for each layer that an installed package offers, by name."""
    points = importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
    return {normalise(point.name): f"{point.module}:{point.attr}" for point in points}


def find_plugin(given: str | type) -> Plugin:
    if not isinstance(given, str):
        return _of_class(given)
    offered = installed_layers().get(normalise(given))
    place, _, class_name = (part.strip() for part in (offered or given).rpartition(":"))
    if not place or not class_name.isidentifier():
        raise InputError(f"a plug-in is named file.py:Class or module:Class, not {given!r}")

    is_module = not place.endswith(".py") and all(part.isidentifier() for part in place.split("."))
    if path := find_own_module(place) if is_module else _existing(place):
        module, sources = read_sources(path)
        texts = _checksums(module, sources)
        place = path.parent.name if path.name == "__init__.py" else path.name
    else:
        module, sources, texts = place, {}, _package_checksums(place)
    name = normalise(given) if offered else f"{place}:{class_name}"
    return Plugin(given, name, module, class_name, id_of([class_name, texts]), sources)


def _of_class(cls: object) -> Plugin:
    if not isinstance(cls, type):
        raise InputError(
            f"a model is given by its name or as a class, not as a {type(cls).__name__}: "
            "gnnkit builds it anew for each seed and width"
        )
    if has_module(cls):
        file = getattr(sys.modules[cls.__module__], "__file__", None)
        return find_plugin(f"{file if is_own(cls.__module__, file) else public_home(cls)}:{cls.__name__}")
    module, sources = read_sources(*write_out(cls))
    name = cls.__name__
    return Plugin(name, name, module, name, id_of([name, _checksums(module, sources)]), sources)


def _checksums(module: str, sources: dict[str, Source]) -> dict[str, str]:
    """Keyed so that the id depends on neither the file's name nor the path that led to it."""
    return {"" if key == module else key: source.checksum for key, source in sources.items()}


def plugins_in(spec: RunSpec, plugins: Plugins) -> Plugins:
    """Those that this run uses, of all that a request named."""
    used = {spec.model.source_id, *spec.settings.sources.values()}
    return tuple(plugin for plugin in plugins if plugin.source_id in used)


def plugin_of_run(name: str, source_id: str, plugins: Plugins) -> Plugin:
    """The one among `plugins` that a run knows by this name and hash."""
    for plugin in plugins:
        if plugin.source_id == source_id:
            return plugin
    raise InputError(f"the run needs the plug-in {name}, with the hash {short(source_id)}")


def _existing(place: str) -> Path:
    path = Path(place).expanduser()
    if not path.is_file():
        raise InputError("a plug-in must be a Python file" if path.exists() else "no such file", path=path)
    return path.resolve()


def _package_checksums(module: str) -> dict[str, str]:
    """Of the whole package, since installing it again after an edit need not change its version."""
    package = module.partition(".")[0]
    spec = find_library(package)
    if spec is None:
        raise InputError(f"no module {module!r} is installed or in this folder")
    checksums = {"": module}
    for folder in map(Path, spec.submodule_search_locations or ()):
        checksums |= {
            path.relative_to(folder).as_posix(): file_checksum(path) for path in folder.rglob("*.py")
        }
    if spec.has_location and spec.origin:
        checksums[package] = file_checksum(Path(spec.origin))
    return checksums
