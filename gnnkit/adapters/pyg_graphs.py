"""Reading and writing PyTorch Geometric's `Data` objects. Only its own classes and tensors are unpickled."""

import io
import pickle
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from gnnkit.core.errors import InputError
from gnnkit.core.progress import log
from gnnkit.data.columns import row_level
from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import LEVELS, Field, Level, Schema
from gnnkit.files.archives import Limits, explaining_damage

ENDINGS = (".pt", ".pth", ".pyg")

_STRUCTURE = ("edge_index", "num_nodes")
_ALWAYS_OF_NODES = ("x", "pos", "z", "normal")  # by PyG's conventions
_EXPECTED = "save a Data object, a list of them, or an InMemoryDataset's file, with torch.save"


def _import_data() -> ModuleType:
    try:
        import torch_geometric.data
    except ImportError as error:
        raise InputError(f"this needs PyTorch Geometric ({error}): pip install torch-geometric") from error
    return torch_geometric.data


def key_of(field: Field, schema: Schema) -> str:
    """PyG keeps all levels in one namespace, so a key says its level unless it is a node's."""
    level = row_level(field)
    if field.name == "y":
        return "y" if len(schema.targets) == 1 and level != "edge" else f"{level}_y"
    if (level, field.name) == ("edge", "x"):
        return "edge_attr"
    return field.name if level == "node" or field.name.startswith(f"{level}_") else f"{level}_{field.name}"


def read(path: Path, limits: Limits) -> list[GraphRecord]:
    return _records(_each_graph(_load(path, limits), path), path, limits)


def read_objects(given: object, name: Path, limits: Limits) -> list[GraphRecord]:
    """From a `Data`, a `Batch`, a dataset, or any collection of these."""
    data, graphs = _import_data(), []
    is_one = isinstance(given, data.data.BaseData) or not isinstance(given, Iterable)
    for number, item in enumerate([given] if is_one else given):  # type: ignore[arg-type]
        if not isinstance(item, data.Data):
            raise InputError(f"item {number} is a {type(item).__name__}, not a PyG Data object", path=name)
        graphs += item.to_data_list() if isinstance(item, data.Batch) else [item]
    return _records(graphs, name, limits)


def _records(graphs: list[Any], path: Path, limits: Limits) -> list[GraphRecord]:
    sizes = [_sizes(graph, number, path, limits) for number, graph in enumerate(graphs)]
    arrays = [
        {key: _array(value, limits, path) for key, value in graph.to_dict().items()} for graph in graphs
    ]
    levels = {}
    for key in sorted({key for each in arrays for key in each} - set(_STRUCTURE)):
        pairs = [(each[key], size) for each, size in zip(arrays, sizes, strict=True) if key in each]
        if any(_is_of_other_pairs(key, each) for each in arrays):
            log.warning(
                "%s: %r is left out, as it is of the pairs in %s_index, not the edges", path, key, key
            )
        elif level := _level(key, pairs):
            levels[key] = level
            if level == "node" and _may_be_of_edges(key, pairs):
                log.warning(
                    "%s: every graph has as many edges as nodes, so %r could be of either, and is taken as "
                    "the nodes'. If it is the edges', name it %r",
                    path,
                    key,
                    f"edge_{key}",
                )
        elif key in ("x", "y", "edge_attr"):
            raise InputError(
                f"{key!r} does not have a row for each node, edge or graph throughout", path=path
            )
        else:
            log.warning("%s: %r is left out, as it has no row for each node, edge or graph", path, key)
    records = []
    for each, size in zip(arrays, sizes, strict=True):
        node, edge, graph = ({k: each[k] for k in levels if k in each and levels[k] == at} for at in LEVELS)
        graph = {key: values[0, ...] if values.shape[:1] == (1,) else values for key, values in graph.items()}
        src, dst = each["edge_index"] if size["edge"] else np.empty((2, 0), np.int64)
        records.append(GraphRecord(size["node"], src, dst, node, edge, graph))
    return records


def _load(path: Path, limits: Limits) -> Any:
    data = _import_data()
    limits.check_unpacked(path.stat().st_size, path)
    if zipfile.is_zipfile(path):
        with explaining_damage(path), zipfile.ZipFile(path) as archive:
            limits.check_unpacked(sum(info.file_size for info in archive.infolist()), path)
    try:
        with _allowing_graphs(data), warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        named = isinstance(error, pickle.UnpicklingError) and re.search(r"GLOBAL ([\w.]+)", str(error))
        cause = f"it names {named[1]}, which gnnkit will not run" if named else "damaged, or not torch's"
        raise InputError(f"{cause}; {_EXPECTED}", path=path) from error


@contextmanager
def _allowing_graphs(data: ModuleType) -> Iterator[None]:
    """Many transforms leave a cache in a graph: a defaultdict, which torch can only fill as a plain dict."""
    before = torch.serialization.get_safe_globals()
    allowed = [data.Data, data.data.DataEdgeAttr, data.data.DataTensorAttr, data.storage.GlobalStorage]
    allowed += [data.storage.AttrType, (lambda *_: {}, "collections.defaultdict")]
    torch.serialization.clear_safe_globals()
    try:
        # PyG registers the real one, and either of two entries for a name may win.
        torch.serialization.add_safe_globals(
            [*allowed, *(each for each in before if each is not defaultdict)]
        )
        yield
    finally:
        torch.serialization.clear_safe_globals()
        torch.serialization.add_safe_globals(before)


def _each_graph(saved: Any, path: Path) -> list[Any]:
    data = _import_data()

    def as_data(item: Any) -> Any:
        if isinstance(item, data.Data) and "_store" in vars(item):
            return item
        if isinstance(item, dict) and item.keys() & {"x", *_STRUCTURE}:
            return data.Data.from_dict(item)
        raise InputError(f"it holds a {type(item).__name__} where a graph should be; {_EXPECTED}", path=path)

    is_collated = isinstance(saved, tuple) and len(saved) in (2, 3) and isinstance(saved[1], dict | None)
    if not is_collated:
        return [as_data(item) for item in (saved if isinstance(saved, list | tuple) else [saved])]
    dataset = data.InMemoryDataset()
    dataset.data, dataset.slices = as_data(saved[0]), saved[1]
    try:
        return [dataset.get(number) for number in range(dataset.len())]
    except (KeyError, IndexError, RuntimeError, TypeError, AttributeError) as error:
        raise InputError(f"its slices do not fit its data ({error})", path=path) from error


def _sizes(graph: Any, number: int, path: Path, limits: Limits) -> dict[Level, int]:
    index = graph.edge_index
    if index is not None and not (torch.is_tensor(index) and (not index.numel() or index.shape[:-1] == (2,))):
        raise InputError(f"graph {number}: edge_index must be a tensor of shape [2, edges]", path=path)
    if index is None and any(key.startswith("adj") for key in graph.to_dict()):
        raise InputError(f"graph {number} has an adjacency matrix; save it with an edge_index", path=path)
    with warnings.catch_warnings(record=True) as guessed:
        warnings.simplefilter("always")
        nodes = graph.num_nodes
    if guessed or nodes is None:  # PyG would count by the edges, and lose the isolated nodes
        raise InputError(f"graph {number} has neither x nor num_nodes, so its size is unknown", path=path)
    limits.check_nodes(int(nodes), path)
    return {"node": int(nodes), "edge": 0 if index is None else index.numel() // 2}


def _array(value: Any, limits: Limits, path: Path) -> Array:
    if torch.is_tensor(value):
        limits.check_unpacked(value.numel() * value.element_size(), path)
        value = value.detach().cpu().to_dense()
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy()
    try:
        return np.asarray(value)
    except ValueError:
        return np.array(None)


def _is_of_other_pairs(key: str, arrays: dict[str, Array]) -> bool:
    """Link prediction's `edge_label` follows `edge_label_index`, which is often as long as `edge_index`."""
    pairs = arrays.get(f"{key}_index") if key.endswith("edge_label") else None
    return pairs is not None and not np.array_equal(pairs, arrays.get("edge_index", ()))


def _level(key: str, pairs: Sequence[tuple[Array, dict[Level, int]]]) -> Level | None:
    """By the key, where it says; else by the number of rows in every graph."""
    if any(values.dtype.kind not in "biufU" for values, _ in pairs):
        return None
    fits: dict[str, bool] = {
        "node": all(values.shape[:1] == (size["node"],) for values, size in pairs),
        "edge": all(values.shape[:1] == (size["edge"],) for values, size in pairs),
        "graph": len({values.shape for values, _ in pairs}) == 1,
    }
    named = [level for level in LEVELS if key.startswith(f"{level}_") or (level, key) == ("node", "x")]
    single = key in ("y", "split") and all(values.shape[:1] == (1,) for values, _ in pairs)
    order: Sequence[Level] = named or (["graph"] if single else LEVELS)
    return next((level for level in order if fits[level]), None)


def _may_be_of_edges(key: str, pairs: Sequence[tuple[Array, dict[Level, int]]]) -> bool:
    is_named = key.startswith("node_") or key in _ALWAYS_OF_NODES
    return not is_named and all(size["node"] == size["edge"] for _, size in pairs)


def write(records: Sequence[GraphRecord], path: Path) -> None:
    data = _import_data()
    graphs = []
    for record in records:
        arrays = {**record.node, **record.edge, **{key: v[np.newaxis] for key, v in record.graph.items()}}
        tensors = {key: torch.tensor(values) for key, values in arrays.items()}
        edge_index = torch.tensor(np.stack([record.src, record.dst]), dtype=torch.long)
        graphs.append(data.Data(edge_index=edge_index, num_nodes=record.num_nodes, **tensors))
    saved = io.BytesIO()  # torch would report a full disk as an error of its own
    torch.save(graphs, saved)
    path.write_bytes(saved.getbuffer())
