"""Finds a stored run's plug-ins in the code that the user names now."""

import shlex
from collections.abc import Sequence
from contextlib import suppress

from gnnkit.core.errors import InputError
from gnnkit.core.ids import short
from gnnkit.core.names import normalise
from gnnkit.core.runs import RunFolder
from gnnkit.plugins.finding import Plugin, Plugins, find_plugin, installed_layers
from gnnkit.plugins.kept import KeptPlugin, kept_plugins, why_stale

Names = str | type | Sequence[str | type] | None


class CodeMissing(InputError):
    """The user has not named the very code that a run was trained with."""


class NamedCode:
    """A file that is named once serves each plug-in of a run that it defines, such as a model and a loss."""

    def __init__(self, names: Names, known: Sequence[Plugin] = ()) -> None:
        given = [names] if isinstance(names, (str, type)) else list(names or ())
        self._places = [_place(each) for each in given if isinstance(each, str)]
        self._whole = [*known, *(find_plugin(each) for each in given if not _is_place(each))]
        for place in filter(_is_place, given):
            find_plugin(f"{place}:any")  # so that a mistyped path is called one
        self._defined: dict[str, list[Plugin]] = {}

    def __bool__(self) -> bool:
        return bool(self._places or self._whole)

    def plugins_of(self, run: RunFolder) -> Plugins:
        found = {kept: self._match(kept) for kept in kept_plugins(run)}
        if missing := [kept for kept, plugin in found.items() if plugin is None]:
            raise CodeMissing(self._explain(run, missing), path=run.path)
        return tuple(plugin for plugin in found.values() if plugin)

    def _match(self, kept: KeptPlugin) -> Plugin | None:
        candidates = [*self._whole, *self._defining(kept.attribute)]
        return next((each for each in candidates if each.source_id == kept.source_id), None)

    def _defining(self, attribute: str) -> list[Plugin]:
        if attribute not in self._defined:
            self._defined[attribute] = []
            for place in self._places:
                with suppress(InputError):
                    self._defined[attribute].append(find_plugin(f"{place}:{attribute}"))
        return self._defined[attribute]

    def _explain(self, run: RunFolder, missing: list[KeptPlugin]) -> str:
        first = missing[0]
        restore = shlex.join(["gnnkit", "info", str(run.path), "--source", "old"])
        if first.files and not first.files[0].origins:
            return (
                f"the run was trained with the class {first.name}, given in Python. Give it unchanged as "
                f"model=, or let `{restore}` write it to a file, which --model can then name"
            )
        if first.files and (reason := why_stale(run)):
            return (
                f"the run is stale: {reason} since it was trained. `{restore}` writes the code that it saw, "
                "which --model can then name"
            )
        named = [each for each in self._whole if each.class_name == first.attribute]
        named += [each for each in self._defining(first.attribute) if each.name == first.name]
        if named:
            return (
                f"{named[0].given} is not the source of this run of {first.name}: with the modules that it "
                f"imports, its hash is {short(named[0].source_id)}, not {short(first.source_id)}"
            )
        by_place = {_place(kept.name): kept.name for kept in reversed(missing)}
        flags = " ".join(f"--model {shlex.quote(name)}" for name in reversed(by_place.values()))
        return (
            f"the run was trained with {' and '.join(kept.name for kept in missing)}, and a run's folder "
            f"never causes code to be imported; name it again with {flags}"
        )


def _is_place(name: object) -> bool:
    """A file or a module alone, with no name in it."""
    return isinstance(name, str) and ":" not in name and normalise(name) not in installed_layers()


def _place(name: str) -> str:
    return name.rpartition(":")[0] or name
