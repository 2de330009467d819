"""Reading and writing PyTorch Geometric's `Data` objects. Only its own classes and arrays are unpickled."""

import io
import pickle
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from gnnkit.adapters.pyg_containers import EXPECTED, OF_WHOLE_GRAPH, Contents, as_saved, flattened, unpack
from gnnkit.core.errors import InputError
from gnnkit.core.progress import log
from gnnkit.data.columns import row_level
from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import LEVELS, Field, Level, Schema
from gnnkit.datasets.user.saved.fields import TARGETS
from gnnkit.datasets.user.saved.splits import mask_of, part_key, with_labels
from gnnkit.datasets.user.saved.typed import Edges, Nodes, typed_record
from gnnkit.files.archives import Limits, explaining_damage
from gnnkit.files.pickles import NUMPY_STAND_INS

ENDINGS = (".pt", ".pth", ".pyg")

_STRUCTURE = ("edge_index", "num_nodes")
_ALWAYS_OF_NODES = ("x", "pos", "z", "normal")  # by PyG's conventions


def import_data() -> ModuleType:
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
    saved = _load(path, limits)
    with _naming(path):
        return _records(saved, path, limits)


def read_objects(given: object, name: Path, limits: Limits) -> list[GraphRecord]:
    """From what a file could hold, where a `Batch`, a dataset or a loader may stand for a list."""
    with _naming(name):
        return _records(as_saved(given, import_data()), name, limits)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, path=path) from error


def _records(saved: Any, path: Path, limits: Limits) -> list[GraphRecord]:
    graphs, beside = unpack(saved, import_data())
    has_types = any(OF_WHOLE_GRAPH in graph for graph in graphs)
    records = (_typed_records if has_types else _plain_records)(graphs, path, limits)
    return with_labels(records, {key: _array(value, limits, path) for key, value in beside.items()})


def _plain_records(graphs: list[Contents], path: Path, limits: Limits) -> list[GraphRecord]:
    data = import_data()
    sizes = [_sizes(data.Data.from_dict(graph), f"graph {k}", path, limits) for k, graph in enumerate(graphs)]
    arrays = [
        _with_masks({key: _array(value, limits, path) for key, value in flattened(graph).items()}, size)
        for graph, size in zip(graphs, sizes, strict=True)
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


def _typed_records(graphs: list[Contents], path: Path, limits: Limits) -> list[GraphRecord]:
    records: list[GraphRecord] = []
    left_out: dict[str, None] = {}
    for number, graph in enumerate(graphs):
        if OF_WHOLE_GRAPH not in graph:
            raise InputError(f"graph {number} is a Data object, and other graphs are HeteroData")
        stores = {key: own for key, own in graph.items() if isinstance(own, dict) and key != OF_WHOLE_GRAPH}
        whole = {**graph[OF_WHOLE_GRAPH], **{k: v for k, v in graph.items() if not isinstance(v, dict)}}
        nodes, edges = {}, {}
        # Merely asking a HeteroData for a key leaves an empty store.
        for key, store in filter(lambda each: each[1], stores.items()):
            name = key if isinstance(key, str) else "__".join(key)
            size, arrays = _store_rows(
                store, "node" if key == name else "edge", f"graph {number}, {name!r}", path, limits
            )
            left_out |= dict.fromkeys(
                f"{name}.{k}" for k in flattened(store) if k not in {*_STRUCTURE, *arrays} and not part_key(k)
            )
            if key == name:
                nodes[key] = Nodes(size, arrays)
            else:
                src, dst = _array(store["edge_index"], limits, path).reshape(2, size)
                edges[key] = Edges(src, dst, arrays)
        shared = {key: _array(value, limits, path) for key, value in whole.items() if key != "num_nodes"}
        shared = {
            k: v[0, ...] if v.shape[:1] == (1,) else v for k, v in shared.items() if v.dtype.kind in "biufU"
        }
        try:
            records.append(typed_record(nodes, edges, shared))
        except InputError as error:
            raise InputError(f"graph {number}: {error.cause}") from error
        limits.check_nodes(records[-1].num_nodes, path)
    for name in left_out:
        log.warning("%s: %r is left out, as it has no row for each node or edge of its type", path, name)
    return records


def _store_rows(
    store: Contents, level: Level, place: str, path: Path, limits: Limits
) -> tuple[int, dict[str, Array]]:
    """How many nodes or edges one type has, and its arrays that have a row for each."""
    if level == "node":
        size = _sizes(import_data().Data.from_dict(store), place, path, limits)["node"]
    elif torch.is_tensor(index := store.get("edge_index")) and (
        not index.numel() or index.shape[:-1] == (2,)
    ):
        size = index.numel() // 2
    else:
        raise InputError(f"{place}: edge_index must be a tensor of shape [2, edges]")
    arrays = {key: _array(value, limits, path) for key, value in sorted(flattened(store).items())}
    try:
        masked = _with_masks(arrays, {"node": size, "edge": size})
    except InputError as error:
        raise InputError(f"{place}: {error.cause}") from error
    kept = {}
    for key, values in masked.items():
        if key in _STRUCTURE or key.endswith("label_index") or _is_of_other_pairs(key, arrays):
            continue
        if values.shape[:1] == (size,) and values.dtype.kind in "biufU":
            kept[key] = values
        elif key in ("x", "y", "edge_attr"):
            raise InputError(f"{place}: {key!r} does not have a row for each of the {size} {level}s")
    return size, kept


def _with_masks(arrays: dict[str, Array], size: dict[Level, int]) -> dict[str, Array]:
    """With a mask in place of a part's indices, and with a mask's folds as its columns."""
    result = {}
    for key, values in arrays.items():
        said = part_key(key)
        if said and said.level != "graph" and values.dtype.kind in "biuf":
            level = said.level or "node"
            if level == "edge" and said.of_indices and values.shape[:-1] == (2,):
                key = f"{key}_pairs"  # of nodes, as in train_edge_index, which splits nothing here
            elif said.lists_rows(values):
                key, values = f"{level}_{key}", mask_of(key, values, size[level], level)
            elif values.size > 1 and len(values) not in size.values():
                if values.shape[1:] != (size[level],):
                    raise InputError(f"{key!r} has {len(values)} rows, but there are {size[level]} {level}s")
                values = values.T
        result[key] = values
    return result


def _load(path: Path, limits: Limits) -> Any:
    data = import_data()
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
        raise InputError(f"{cause}; {EXPECTED}", path=path) from error


@contextmanager
def _allowing_graphs(data: ModuleType) -> Iterator[None]:
    """Many transforms leave a cache in a graph: a defaultdict, which torch can only fill as a plain dict."""

    def attribute_type(owner: Any, name: str) -> object:
        """Early releases of Python 3.11 save an enum's member as a call of getattr."""
        if owner is not data.storage.AttrType:
            raise pickle.UnpicklingError("GLOBAL getattr")
        return owner[name]

    before = torch.serialization.get_safe_globals()
    allowed = [data.Data, data.data.DataEdgeAttr, data.data.DataTensorAttr, data.storage.GlobalStorage]
    allowed += [data.HeteroData, data.storage.BaseStorage, data.storage.NodeStorage, data.storage.EdgeStorage]
    allowed += [data.storage.AttrType, (lambda *_: {}, "collections.defaultdict")]
    allowed += [(attribute_type, "builtins.getattr")]
    allowed += [(stand_in, name) for name, stand_in in NUMPY_STAND_INS.items()]
    # Torch fills only objects of listed types. No pickle can spell a name with a line break, to call one.
    plain_types: set[type] = {np.ndarray, *(type(np.dtype(code)) for code in "?bhilqBHILQefdU")}
    allowed += [(kind, f"\n{kind.__name__}") for kind in plain_types]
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


def _sizes(graph: Any, place: str, path: Path, limits: Limits) -> dict[Level, int]:
    index = graph.edge_index
    if index is not None and not (torch.is_tensor(index) and (not index.numel() or index.shape[:-1] == (2,))):
        raise InputError(f"{place}: edge_index must be a tensor of shape [2, edges]", path=path)
    if index is None and any(key.startswith("adj") for key in graph.to_dict()):
        raise InputError(f"{place} has an adjacency matrix; save it with an edge_index", path=path)
    if "batch" in graph and "ptr" in graph:
        raise InputError(f"{place} is a batch of graphs; save its to_data_list()", path=path)
    with warnings.catch_warnings(record=True) as guessed:
        warnings.simplefilter("always")
        nodes = graph.num_nodes
    if guessed or nodes is None:  # PyG would count by the edges, and lose the isolated nodes
        raise InputError(f"{place} has neither x nor num_nodes, so its size is unknown", path=path)
    limits.check_nodes(int(nodes), path)
    return {"node": int(nodes), "edge": 0 if index is None else index.numel() // 2}


def _array(value: Any, limits: Limits, path: Path) -> Array:
    if torch.is_tensor(value):
        limits.check_unpacked(value.numel() * value.element_size(), path)
        value = value.detach().cpu().to_dense()
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy()
    if isinstance(value, list | tuple) and value and all(map(torch.is_tensor, value)):
        value = [_array(each, limits, path) for each in value]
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
    if (said := part_key(key)) and said.level:
        named = [said.level]
    single = (key in (*TARGETS, "split") or said) and all(values.shape[:1] == (1,) for values, _ in pairs)
    order: Sequence[Level] = named or (["graph"] if single else LEVELS)
    return next((level for level in order if fits[level]), None)


def _may_be_of_edges(key: str, pairs: Sequence[tuple[Array, dict[Level, int]]]) -> bool:
    is_named = key.startswith("node_") or key in _ALWAYS_OF_NODES
    return not is_named and all(size["node"] == size["edge"] for _, size in pairs)


def write(records: Sequence[GraphRecord], path: Path) -> None:
    data = import_data()
    graphs = []
    for record in records:
        arrays = {**record.node, **record.edge, **{key: v[np.newaxis] for key, v in record.graph.items()}}
        tensors = {key: torch.tensor(values) for key, values in arrays.items()}
        edge_index = torch.tensor(np.stack([record.src, record.dst]), dtype=torch.long)
        graphs.append(data.Data(edge_index=edge_index, num_nodes=record.num_nodes, **tensors))
    saved = io.BytesIO()  # torch would report a full disk as an error of its own
    torch.save(graphs, saved)
    path.write_bytes(saved.getbuffer())
