"""The text of a run's plug-ins, kept in its folder. Nothing here imports any of it."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated

import msgspec

from gnnkit.core.errors import InputError
from gnnkit.core.files import read_bytes, read_json, write_bytes, write_json
from gnnkit.core.ids import short
from gnnkit.core.runs import RunFolder
from gnnkit.plugins.cells import is_written_out
from gnnkit.plugins.finding import Plugin, Plugins, find_plugin
from gnnkit.plugins.sources import Source

FORMAT_VERSION = 1


class KeptFile(msgspec.Struct, frozen=True):
    place: str  # where the plug-in's import statements expect it, such as `blocks/norm.py`
    checksum: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]
    # Where it was read: seen from the run, which holds when a whole project moves, and then in full.
    # A notebook's class has no file, and so is never stale.
    origins: tuple[str, ...]


class KeptPlugin(msgspec.Struct, frozen=True):
    """One of an installed package has no `files`. Else the first is the one that defines it."""

    name: str
    attribute: str
    source_id: str
    files: tuple[KeptFile, ...] = ()


class _Index(msgspec.Struct, frozen=True):
    format_version: int
    plugins: list[KeptPlugin]


def _text_file(run: RunFolder, file: KeptFile) -> Path:
    return run.source_folder / f"{short(file.checksum)}-{PurePosixPath(file.place).name}.txt"


def keep_plugins(run: RunFolder, plugins: Plugins) -> None:
    kept = {plugin.source_id: _keep(run, plugin) for plugin in plugins}
    if kept:
        write_json(run.source_index, _Index(FORMAT_VERSION, list(kept.values())))


def _keep(run: RunFolder, plugin: Plugin) -> KeptPlugin:
    files = []
    for module in sorted(plugin.sources, key=lambda module: (module != plugin.module, module)):
        source = plugin.sources[module]
        if source.is_package and source.path.name != "__init__.py":  # a bare folder
            continue
        folders = module.split(".") if source.is_package else module.split(".")[:-1]
        paths = (os.path.relpath(source.path, run.path.resolve()), str(source.path))
        origins = () if is_written_out(source.path) else paths
        files.append(KeptFile("/".join([*folders, source.path.name]), source.checksum, origins))
        write_bytes(_text_file(run, files[-1]), source.text)
    return KeptPlugin(plugin.name, plugin.class_name, plugin.source_id, tuple(files))


def kept_plugins(run: RunFolder) -> list[KeptPlugin]:
    """Of a run from gnnkit 0.1.0, only the name and the hash of its model are known."""
    if run.source_index.exists():
        return read_json(run.source_index, _Index, format_version=FORMAT_VERSION).plugins
    model = run.record().spec.model
    return [KeptPlugin(model.name, model.name.rpartition(":")[2], model.source_id)] if model.source_id else []


def kept_texts(run: RunFolder, plugin: KeptPlugin) -> dict[str, bytes]:
    """By place."""
    texts = {}
    for file in plugin.files:
        place, path = PurePosixPath(file.place), _text_file(run, file)
        if place.is_absolute() or ".." in place.parts:
            raise InputError(f"damaged file: {file.place!r} leads out of its folder", path=run.source_index)
        texts[file.place] = read_bytes(path)
        if Source(path, texts[file.place]).checksum != file.checksum:
            raise InputError("the kept text was altered: its checksum differs", path=path)
    return texts


def why_stale(run: RunFolder) -> str | None:
    """Which of the run's plug-ins no longer has the run's hash, if one does not."""
    for plugin in kept_plugins(run):
        for file in (each for each in plugin.files if each.origins):
            path = _original(run, file)
            if path is None:
                return f"{file.place} is gone"
            if Source(path, read_bytes(path)).checksum != file.checksum:
                return f"{file.place} has changed"
        if not plugin.files and _has_another_hash(plugin):
            return f"{plugin.name} has changed"
    return None


def _original(run: RunFolder, file: KeptFile) -> Path | None:
    paths = (Path(os.path.normpath(run.path.resolve() / origin)) for origin in file.origins)
    return next(filter(Path.is_file, paths), None)


def _has_another_hash(plugin: KeptPlugin) -> bool:
    try:
        return find_plugin(plugin.name).source_id != plugin.source_id
    except InputError:  # it may well be intact in another folder or environment
        return False


def write_sources(run: RunFolder, folder: Path) -> tuple[list[Path], list[str]]:
    """Write the files as the run saw them. Returns those, and the name of each plug-in there."""
    plugins = [plugin for plugin in kept_plugins(run) if plugin.files]
    if not plugins:
        cause = "its plug-in is an installed one, or it is from gnnkit 0.1.0"
        raise InputError(
            f"the run keeps no source: {cause if kept_plugins(run) else 'it has no plug-in'}", path=run.path
        )
    texts = [kept_texts(run, plugin) for plugin in plugins]
    homes = [folder / str(number) if _clash(plugins) else folder for number in range(1, len(plugins) + 1)]
    files = {
        home / place: text for home, each in zip(homes, texts, strict=True) for place, text in each.items()
    }
    for path, text in files.items():
        if path.exists() and Source(path, read_bytes(path)).checksum != Source(path, text).checksum:
            raise InputError("this file has other text, which would be lost; name another folder", path=path)
    for path, text in files.items():
        if not path.exists():
            write_bytes(path, text)
    names = [f"{home / p.files[0].place}:{p.attribute}" for home, p in zip(homes, plugins, strict=True)]
    return list(files), names


def _clash(plugins: Sequence[KeptPlugin]) -> bool:
    """Two plug-ins may each have a `utils.py` of their own."""
    versions = {(file.place, file.checksum) for plugin in plugins for file in plugin.files}
    return len(versions) > len({place for place, _ in versions})
