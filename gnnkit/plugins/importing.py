"""Imports a plug-in from the very text that was hashed.

Its modules live under a private package named after that text. So an edit is never hidden by
`sys.modules` or a stale `.pyc`, and two plug-ins may each have their own `utils.py`.
"""

import builtins
import importlib
import sys
from collections.abc import Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from gnnkit.core.dgl import import_dgl
from gnnkit.core.ids import id_of, short
from gnnkit.plugins.finding import Plugin
from gnnkit.plugins.sources import Source, is_own

PREFIX = "gnnkit_plugin_"


def import_plugin(plugin: Plugin) -> ModuleType:
    if not plugin.sources:
        _prepare(plugin.module)
        return importlib.import_module(plugin.module)
    package = PREFIX + short(id_of([plugin.source_id, str(plugin.sources[plugin.module].path)]))
    if package not in sys.modules:
        sys.meta_path.insert(0, _Importer(package, plugin.sources))
    return importlib.import_module(f"{package}.{plugin.module}")


def _prepare(module: str) -> None:
    if module.partition(".")[0] == "dgl":
        import_dgl()


class _Importer(MetaPathFinder, Loader):
    def __init__(self, package: str, sources: Mapping[str, Source]) -> None:
        self._package = package
        self._sources = {f"{package}.{name}": source for name, source in sources.items()}
        self._sources[package] = Source(Path(), is_package=True)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        source = self._sources.get(name)
        if source is None:
            return None
        spec = ModuleSpec(name, self, origin=str(source.path), is_package=source.is_package)
        spec.has_location = source.path.suffix == ".py"
        return spec

    def exec_module(self, module: ModuleType) -> None:
        source = self._sources[module.__name__]
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
        exec(compile(source.text, source.path, "exec", dont_inherit=True), vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        top = f"{self._package}.{name.partition('.')[0]}"
        if level:
            return builtins.__import__(name, globals, locals, fromlist, level)
        if top in self._sources:
            module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
            return module if fromlist else sys.modules[top]
        _prepare(name)
        module = builtins.__import__(name, globals, locals, fromlist)
        # Compiled code imports through here too, with an empty list where a statement passes None.
        if fromlist != [] and is_own(name, getattr(sys.modules.get(name), "__file__", None)):
            raise ImportError(
                f"{name} is found only while the plug-in runs, so an edit of it would go unnoticed; "
                "put it beside the plug-in or on PYTHONPATH instead of changing sys.path"
            )
        return module
