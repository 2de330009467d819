"""The lists, pairs and dictionaries in which people save PyG's `Data` objects with labels and splits."""

from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from torch import Tensor

from gnnkit.core.errors import InputError
from gnnkit.data.records import PARTS
from gnnkit.datasets.user.common import SPLIT
from gnnkit.datasets.user.saved.splits import part_key

EXPECTED = (
    "it must be a Data or HeteroData object, a list of them, or an InMemoryDataset's file from torch.save"
)

OF_WHOLE_GRAPH = "_global_store"  # a HeteroData has this key, and one for each type of node and of edge

Contents = dict[Any, Any]  # a graph's values, by key


def unpack(saved: Any, data: ModuleType) -> tuple[list[Contents], Contents]:
    """Each graph, and what is saved beside the graphs. `data` is `torch_geometric.data`."""
    return _Unpacker(data).unpack(saved)


def as_saved(given: Any, data: ModuleType) -> Any:
    """With lists in place of batches, datasets and other iterables."""
    if isinstance(given, data.Batch):
        return given.to_data_list()
    if isinstance(given, dict):
        return {key: as_saved(value, data) for key, value in given.items()}
    if isinstance(given, str | Tensor | np.ndarray | data.data.BaseData) or not isinstance(given, Iterable):
        return given
    items: list[Any] = []
    for item in given:
        items += item.to_data_list() if isinstance(item, data.Batch) else [as_saved(item, data)]
    return tuple(items) if isinstance(given, tuple) else items


def flattened(values: Mapping[str, Any]) -> Contents:
    """With the entries of a dictionary of parts, such as OGB's `split_idx`, in its place."""
    flat: Contents = {}
    for key, value in values.items():
        flat.update(value if _is_by_part(value) else {str(key): value})
    return flat


def _is_by_part(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and all(map(part_key, value))


class _Unpacker:
    def __init__(self, data: ModuleType) -> None:
        self.data = data

    def unpack(self, saved: Any) -> tuple[list[Contents], Contents]:
        if self._holds_graphs(saved):
            return self._graphs(saved), {}
        if isinstance(saved, dict):
            holders = {key: value for key, value in saved.items() if self._holds_graphs(value)}
            beside = flattened({key: value for key, value in saved.items() if key not in holders})
            parts = {PARTS[said.part]: value for key, value in holders.items() if (said := part_key(key))}
            if parts and len(parts) == len(holders):
                return self._in_parts(parts), beside
            if len(holders) == 1:
                return self._graphs(*holders.values()), beside
        elif isinstance(saved, list | tuple) and len(saved) in (2, 3):
            if all(map(self._holds_graphs, saved)):
                names = PARTS if len(saved) == 3 else PARTS[::2]
                return self._in_parts(dict(zip(names, saved, strict=True))), {}
            if len(saved) == 2 and self._holds_graphs(saved[0]) and not isinstance(saved[1], str):
                beside = saved[1] if isinstance(saved[1], dict) else {"y": saved[1]}
                return self._graphs(saved[0]), flattened(beside)
        items = saved if isinstance(saved, list | tuple) else [saved]
        number, stray = next(each for each in enumerate(items) if not self._is_graph(each[1]))
        raise InputError(f"item {number} is a {type(stray).__name__}, not a PyG Data object; {EXPECTED}")

    def _in_parts(self, parts: Mapping[Any, Any]) -> list[Contents]:
        graphs = [(each, part) for part in PARTS if part in parts for each in self._graphs(parts[part])]
        return [{**each, f"graph_{SPLIT}": part} for each, part in graphs]

    def _is_graph(self, item: Any) -> bool:
        if isinstance(item, dict):
            return bool(item.keys() & {"x", "edge_index", "num_nodes", OF_WHOLE_GRAPH})
        return isinstance(item, self.data.data.BaseData) and bool(
            vars(item).keys() & {"_store", OF_WHOLE_GRAPH}
        )

    def _is_collated(self, saved: Any) -> bool:
        if not (isinstance(saved, tuple) and len(saved) in (2, 3) and self._is_graph(saved[0])):
            return False
        if not isinstance(saved[1], dict | None):
            return False
        contents = self._contents(saved[0])
        return saved[1] is None or saved[1].keys() <= {*contents, *contents.get(OF_WHOLE_GRAPH, ())}

    def _is_labelled(self, item: Any) -> bool:
        is_pair = isinstance(item, list | tuple) and len(item) == 2
        return (
            is_pair
            and self._is_graph(item[0])
            and not isinstance(item[1], dict | self.data.data.BaseData | None)
        )

    def _holds_graphs(self, saved: Any) -> bool:
        if self._is_graph(saved) or self._is_collated(saved):
            return True
        is_list = isinstance(saved, list | tuple)
        return is_list and (all(map(self._is_graph, saved)) or all(map(self._is_labelled, saved)))

    def _graphs(self, saved: Any) -> list[Contents]:
        items: Sequence[Any] = [saved] if self._is_graph(saved) else saved
        if self._is_collated(saved):
            dataset = self.data.InMemoryDataset()
            contents = self._contents(saved[0])
            kind = self.data.HeteroData if OF_WHOLE_GRAPH in contents else self.data.Data
            dataset.data, dataset.slices = kind.from_dict(contents), saved[1]
            if saved[1] and OF_WHOLE_GRAPH in contents:  # a type that has only num_nodes gets no slices
                dataset.slices = {key: {} for key in contents if key != OF_WHOLE_GRAPH} | saved[1]
            try:
                items = [dataset.get(number) for number in range(dataset.len())]
            except (KeyError, IndexError, RuntimeError, TypeError, AttributeError) as error:
                raise InputError(f"its slices do not fit its data ({error})") from error
        return [
            self._with_label(*item) if self._is_labelled(item) else self._contents(item) for item in items
        ]

    def _with_label(self, graph: Any, label: Any) -> Contents:
        contents = self._contents(graph)
        if "y" in contents:
            contents["y_in_graph"] = contents["y"]
        return {**contents, "y": label}

    @staticmethod
    def _contents(graph: Any) -> Contents:
        return dict(graph) if isinstance(graph, dict) else graph.to_dict()
