"""Turns an exception in a plug-in into a message that shows the user's own line."""

import inspect
import linecache
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from gnnkit.core.errors import GnnkitError, InputError, RunFailed
from gnnkit.plugins.cells import Place, as_typed
from gnnkit.plugins.finding import Plugin
from gnnkit.plugins.importing import PREFIX, raise_refusal
from gnnkit.plugins.sources import find_library


class PluginFailed(RunFailed):
    """A plug-in raised on a batch. On a trial batch that is bad input; later it is a failed run."""


class Blame:
    """Finds the place to show: the innermost line in the plug-ins' files, or else in their packages."""

    def __init__(self, *plugins: Plugin) -> None:
        self._plugins = plugins
        self._name = " or ".join(plugin.name for plugin in plugins)
        self._installed = not any(plugin.sources for plugin in plugins)
        self._homes = [source.path for each in plugins for source in each.sources.values() if source.text]
        for plugin in plugins:
            if not plugin.sources and (spec := find_library(plugin.module.partition(".")[0])):
                self._homes += map(Path, spec.submodule_search_locations or [str(spec.origin)])

    @contextmanager
    def while_building(
        self, constructor: object = None, refusal: type[InputError] = InputError
    ) -> Iterator[None]:
        """For the import, or for a constructor, whose failed assertion or ValueError becomes a `refusal`."""
        try:
            with self._users_code():
                yield
        except (Exception, SystemExit) as error:
            if isinstance(error, refusal if constructor else GnnkitError):
                raise
            refused = isinstance(error, (AssertionError, ValueError))
            raise self.explain(error, constructor, refusal if refused else InputError) from error

    @contextmanager
    def while_running(self, function: object, hint: Callable[[Exception], str]) -> Iterator[None]:
        try:
            with self._users_code():
                yield
        except Exception as error:
            raise PluginFailed(f"{self.explain(error, function)}{hint(error)}") from error

    @contextmanager
    def _users_code(self) -> Iterator[None]:
        with redirect_stdout(sys.stderr):  # stdout is for results alone
            yield
        for plugin in self._plugins:
            raise_refusal(plugin)

    def explain(
        self,
        error: BaseException,
        function: object = None,
        kind: type[InputError] = InputError,
        trace: str = "",
    ) -> InputError:
        """`trace` is a printed traceback to look in too. Failing all else, `function` is the place."""
        places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        places += [(file, int(line)) for file, line in re.findall(r'File "(.+)", line (\d+)', trace)]
        said = re.sub(rf"{PREFIX}\w+\.?", "", str(error)).strip()
        cause = said if isinstance(error, GnnkitError) else f"{type(error).__name__}: {said}".rstrip(": ")
        place = self.innermost(places) or self.innermost(_definition(function))
        about = error.about if isinstance(error, InputError) else ()
        if place is None or (self._installed and isinstance(error, GnnkitError)):  # a matter of settings
            return kind(f"{self._name}: {cause}", about=about)
        return at_place(cause, place, kind, about)

    def innermost(self, places: Iterable[Place]) -> Place | None:
        own = [place for place in places if any(map(Path(place[0]).is_relative_to, self._homes))]
        return own[-1] if own else None


def at_place(
    cause: str, place: Place, kind: type[InputError] = InputError, about: tuple[str, ...] = ()
) -> InputError:
    """With the line's own text below the cause."""
    file, line = as_typed(place)
    shown = Path(file).relative_to(Path.cwd()) if Path(file).is_relative_to(Path.cwd()) else file
    linecache.checkcache(file)
    cause = f"{cause}\n    {linecache.getline(file, line).strip()}".rstrip()
    return kind(cause, path=shown, line=line, about=about)


def _definition(function: object) -> list[Place]:
    code = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
    return [(code.co_filename, code.co_firstlineno)] if code else []
