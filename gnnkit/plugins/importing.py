"""Imports a plug-in from the very text that was hashed.

Its modules live under a private package named after that text. So an edit is never hidden by
`sys.modules` or a stale `.pyc`, and two plug-ins may each have their own `utils.py`.
"""

import builtins
import importlib
import inspect
import sys
from collections.abc import Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from gnnkit.core.dgl import import_dgl
from gnnkit.core.ids import id_of, short
from gnnkit.plugins.finding import Plugin
from gnnkit.plugins.sources import Source, is_own

PREFIX = "gnnkit_plugin_"

_refusals: dict[str, ImportError] = {}


def import_plugin(plugin: Plugin) -> ModuleType:
    if not plugin.sources:
        _prepare(plugin.module)
        return importlib.import_module(plugin.module)
    package, known = _package_of(plugin), set(sys.modules)
    if package not in sys.modules:
        sys.meta_path.insert(0, _Importer(package, plugin.sources))
    module = importlib.import_module(f"{package}.{plugin.module}")
    raise_refusal(plugin)
    # `importlib.import_module` passes by the plug-in's own `__import__`.
    for name in sorted(sys.modules.keys() - known - plugin.sources.keys()):
        file = inspect.getattr_static(sys.modules[name], "__file__", None)
        if (
            not name.startswith(PREFIX)
            and isinstance(file, str)
            and Path(file).is_file()
            and is_own(name, file)
        ):
            _refuse(package, name, "name it in an import statement")
    return module


def raise_refusal(plugin: Plugin) -> None:
    """The plug-in's own `try` may have swallowed it, and its fall-back must not train in silence."""
    if _refusals and plugin.sources and (refusal := _refusals.get(_package_of(plugin))):
        raise refusal


def _package_of(plugin: Plugin) -> str:
    return PREFIX + short(id_of([plugin.source_id, str(plugin.sources[plugin.module].path)]))


def _refuse(package: str, module: str, remedy: str) -> NoReturn:
    cause = f"{module} is found only while the plug-in runs, so an edit of it would go unnoticed; {remedy}"
    _refusals[package] = ImportError(cause)
    raise _refusals[package]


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
            remedy = "put it beside the plug-in or on PYTHONPATH instead of changing sys.path"
            _refuse(self._package, name, remedy)
        return module
