"""A class of a notebook, a script or a function, written out as the module that it lacks.

The module has the class and whatever of the user's it refers to. It is then hashed, kept with the run and
sent to workers like any plug-in's file.
"""

import ast
import hashlib
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.ids import short

Place = tuple[str, int]
Definition = ast.ClassDef | ast.FunctionDef

_FOLDER = "<cells>"
_typed_at: dict[Place, Place] = {}  # for each line of a written module


def has_module(thing: Any) -> bool:
    """Whether a class or a function can be imported by its name."""
    module = sys.modules.get(getattr(thing, "__module__", None) or "__main__")
    found = getattr(module, getattr(thing, "__name__", ""), None)
    return found is thing and getattr(module, "__name__", "__main__") != "__main__"


def is_written_out(path: Path) -> bool:
    """Such a file exists only in memory, and in the runs that keep it."""
    return path.parts[:1] == (_FOLDER,)


def as_typed(place: Place) -> Place:
    """The cell and line that a line of a written module came from."""
    return _typed_at.get(place, place)


def write_out(cls: type) -> tuple[Path, bytes]:
    module = _Module()
    module.bind(cls.__name__, cls, cls.__name__)
    text = "".join(f"{line}\n" for line, _ in module.lines).encode()
    path = Path(_FOLDER, short(hashlib.sha256(text).hexdigest()), "cells.py")
    for number, (_, place) in enumerate(module.lines, 1):
        if place:
            _typed_at[str(path), number] = place
    return path, text


class _Module:
    def __init__(self) -> None:
        # An annotation may name what only a type checker imports.
        self.lines: list[tuple[str, Place | None]] = [("from __future__ import annotations", None)]
        self._bound: dict[str, Any] = {}

    def bind(self, name: str, value: Any, user: str) -> None:
        """Add the statement that gives `name` this value, after those that it needs."""
        if name in self._bound:
            if self._bound[name] is not value and not _is_namesake(self._bound[name], value):
                raise InputError(f"{user} refers to two different things named {name}; rename one")
            return
        self._bound[name] = value
        if isinstance(value, ModuleType):
            self._add(f"import {value.__name__}" + (f" as {name}" if name != value.__name__ else ""))
        elif has_module(value):
            alias = f" as {name}" if name != value.__name__ else ""
            self._add(f"from {public_home(value)} import {value.__name__}{alias}")
        elif isinstance(value, (type, FunctionType)) and value.__name__.isidentifier():
            if name == value.__name__:
                self._define(value)
            else:
                self.bind(value.__name__, value, user)
                self._add(f"{name} = {value.__name__}")
        elif literal := _literal(value):
            self._add(f"{name} = {literal}")
        elif home := _typing_home(name, value):
            self._add(f"from {home} import {name}")
        else:
            raise InputError(
                f"{user} uses {name}, a {type(value).__name__} from outside it, which has no source to hash. "
                "Make it inside the class, define it with def, or pass plain values as model.args"
            )

    def _add(self, statement: str) -> None:
        self.lines.append((statement, None))

    def _define(self, thing: Any) -> None:
        file, node = _find_definition(thing)
        first = min(each.lineno for each in (node, *node.decorator_list))
        typed = linecache.getlines(file)[first - 1 : node.end_lineno]
        lines = [line.rstrip("\r\n").removeprefix(typed[0][: node.col_offset]) for line in typed]
        visible = _visible_to(thing)
        for name in sorted(set(_free_names(symtable.symtable("\n".join(lines), file, "exec")))):
            if name in visible and not name.startswith("__"):
                self.bind(name, visible[name], thing.__name__)
        self.lines += [("", None), *((line, (file, first + k)) for k, line in enumerate(lines)), ("", None)]


def _is_namesake(one: Any, other: Any) -> bool:
    """A cell that is run again makes a new class of the same text."""
    definitions = [each for each in (one, other) if isinstance(each, (type, FunctionType))]
    return len(definitions) == 2 and len({ast.dump(_find_definition(each)[1]) for each in definitions}) == 1


def public_home(thing: Any) -> str:
    """The outermost package that offers it, so that the hash outlasts a library's inner moves."""
    parts = thing.__module__.split(".")
    homes = (".".join(parts[:depth]) for depth in range(1, len(parts) + 1))
    return next(home for home in homes if getattr(sys.modules.get(home), thing.__name__, None) is thing)


def _typing_home(name: str, value: Any) -> str | None:
    """Aliases such as `OptTensor` do not know their own name."""
    homes = ("typing", "torch_geometric.typing")
    return next((home for home in homes if getattr(sys.modules.get(home), name, None) is value), None)


def _literal(value: Any) -> str | None:
    text = "{" + ", ".join(sorted(map(repr, value))) + "}" if type(value) is set and value else repr(value)
    try:
        return text if ast.literal_eval(text) == value else None
    except (ValueError, SyntaxError):
        return None


def _functions(thing: Any) -> list[FunctionType]:
    """A function, or a class's own methods, without their decorators."""
    members = vars(thing).values() if isinstance(thing, type) else [thing]
    bare = (inspect.unwrap(each.fget if isinstance(each, property) else each) for each in members)  # type: ignore[arg-type]
    return [each for each in bare if isinstance(each, FunctionType) and each.__module__ == thing.__module__]


def _find_definition(thing: Any) -> tuple[str, Definition]:
    """`inspect.getsource` looks for a class in its module's file, and a notebook has none."""
    places = [(each.__code__.co_filename, each.__code__.co_firstlineno) for each in _functions(thing)]
    own_file = getattr(sys.modules.get(thing.__module__), "__file__", None)
    # Cells have no time of modification. The newest comes first.
    cells = [file for file, entry in reversed(linecache.cache.items()) if entry[1:2] == (None,)]
    for file, line in [*places, *((file, None) for file in ([own_file] if own_file else cells))]:
        for node in reversed(list(_definitions(file, thing.__name__))):
            first = min(each.lineno for each in (node, *node.decorator_list))
            if line is None or first <= line <= (node.end_lineno or first):
                return file, node
    raise InputError(f"Python has kept no source of {thing.__name__}; define it in a file or a notebook")


def _definitions(file: str, name: str) -> Iterator[Definition]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # a cell that never ran
        return
    yield from (node for node in ast.walk(tree) if isinstance(node, Definition) and node.name == name)


def _visible_to(thing: Any) -> Mapping[str, Any]:
    visible = dict(getattr(sys.modules.get(thing.__module__), "__dict__", {}))
    for function in _functions(thing):
        visible |= function.__globals__
    for function in _functions(thing):
        visible |= inspect.getclosurevars(function).nonlocals
    return visible | {base.__name__: base for base in getattr(thing, "__bases__", ())}


def _free_names(scope: symtable.SymbolTable) -> Iterator[str]:
    """A class's body may read an outer name and then bind its own of that name."""
    for symbol in scope.get_symbols():
        if symbol.is_referenced() and (symbol.is_global() or scope.get_type() != "function"):
            yield symbol.get_name()
    for inner in scope.get_children():
        yield from _free_names(inner)
