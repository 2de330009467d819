"""The functions that a request's settings name: encodings, a rewiring, a loss and a metric."""

from pathlib import Path

from msgspec.structs import replace

from gnnkit.core.calls import Call, names_code
from gnnkit.core.errors import InputError
from gnnkit.core.spec import Settings
from gnnkit.features.registry import is_users_feature
from gnnkit.plugins.finding import Plugin, Plugins, find_plugin


def beside(folder: Path | None, name: str) -> str:
    """A plug-in's file is looked for in this folder first."""
    file, _, attribute = name.rpartition(":")
    return f"{folder / file}:{attribute}" if folder and file and (folder / file).is_file() else name


class Shelf:
    """Each is read once, so all the runs of a request have one text. `folder` is that of a study."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._read: dict[str, Plugin] = {}

    @property
    def plugins(self) -> Plugins:
        return tuple(self._read.values())

    def pin(self, settings: Settings) -> Settings:
        """With each function's hash, and with its name free of the path that led to it."""
        sources: dict[str, str] = {}

        def pinned(key: str, request: str) -> str:
            try:
                call = Call.parse(request)
                plugin = self._find(call.function)
            except InputError as error:
                raise InputError(f"{key}: {error}", about=key) from error
            if sources.setdefault(plugin.name, plugin.source_id) != plugin.source_id:
                raise InputError(f"two different files are both {plugin.name}; rename one", about=key)
            return call.spelled(plugin.name)

        data, train = settings.data, settings.train
        features = tuple(pinned("data.features", f) if is_users_feature(f) else f for f in data.features)
        transform = None if data.transform is None else pinned("data.transform", data.transform)
        loss, metric = (
            pinned(key, name) if name and names_code(name) else name
            for key, name in (("train.loss", train.loss), ("train.metric", train.metric))
        )
        return replace(
            settings,
            data=replace(data, features=features, transform=transform),
            train=replace(train, loss=loss, metric=metric),
            sources=sources,
        )

    def _find(self, function: str) -> Plugin:
        if function not in self._read:
            self._read[function] = find_plugin(beside(self._folder, function))
        return self._read[function]
