"""A user's function, imported and called so that whatever goes wrong shows the user's own line."""

from collections.abc import Callable, Mapping
from typing import Any

from gnnkit.core.calls import Call
from gnnkit.core.errors import InputError
from gnnkit.core.names import suggest
from gnnkit.plugins.blame import Blame, PluginFailed
from gnnkit.plugins.finding import Plugin, Plugins, plugin_of_run
from gnnkit.plugins.importing import import_plugin


class UsersFunction:
    """The arguments in its name follow those of a call. A class gets them when it is built, once."""

    def __init__(self, request: str, plugin: Plugin) -> None:
        self.request, self.plugin, self._blame = request, plugin, Blame(plugin)
        call = Call.parse(request)
        self.name, self._arguments, self._keywords = call.name, call.arguments, call.keywords
        self.target = self._find()
        self.is_class = isinstance(self.target, type)
        if self.is_class:
            with self._blame.while_building(self.target.__init__):
                self.target = self.target(*call.arguments, **call.keywords)
            self._arguments, self._keywords = (), {}

    @classmethod
    def of_run(cls, request: str, sources: Mapping[str, str], plugins: Plugins) -> "UsersFunction":
        """Only from `plugins`, which the user named just now: `request` may be a stored run's."""
        name = Call.parse(request).function
        return cls(request, plugin_of_run(name, sources.get(name, ""), plugins))

    def __reduce__(self) -> tuple[Any, ...]:
        return UsersFunction, (self.request, self.plugin)

    def __call__(self, *values: Any) -> Any:
        try:
            with self._blame.while_running(self._body, lambda _: ""):
                return self.target(*values, *self._arguments, **self._keywords)
        except SystemExit as error:
            raise PluginFailed(str(self._blame.explain(error, self._body))) from error

    def refusal(self, cause: str) -> InputError:
        """At the line that defines it."""
        return self._blame.explain(InputError(f"{self.name} {cause}"), self._body)

    def failure(self, cause: str) -> PluginFailed:
        return PluginFailed(str(self.refusal(cause)))

    @property
    def _body(self) -> Callable[..., Any]:
        if hasattr(self.target, "__code__") or hasattr(self.target, "__wrapped__"):
            return self.target
        return getattr(self.target, "forward", None) or type(self.target).__call__

    def _find(self) -> Any:
        with self._blame.while_building():
            module = import_plugin(self.plugin)
            found = getattr(module, self.name, None)
        if not callable(found):
            problem = "is not defined here" if found is None else "is not a function"
            defined = [name for name, each in vars(module).items() if callable(each) and name[0] != "_"]
            hint = suggest(self.name, defined) if defined else ""
            raise InputError(f"{self.name} {problem}. {hint}", path=self.plugin.given.rpartition(":")[0])
        return found


def described(value: object) -> str:
    """What a function returned, for a message."""
    shape = getattr(value, "shape", None)
    if shape is not None:
        return f"the shape {list(shape)}"
    size = f" of {len(value)}" if isinstance(value, (tuple, list)) else ""
    return "None" if value is None else f"a {type(value).__name__}{size}"
