"""What an encoding and a rewiring share: a user's function, called on one graph at a time."""

import random
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.records import Array, GraphColumns, GraphRecord
from gnnkit.data.schema import LEVELS, Schema
from gnnkit.plugins.blame import PluginFailed
from gnnkit.plugins.functions import UsersFunction

Arrays = Mapping[str, Array]


class Step(ABC):
    """`inputs` holds the only fields that the function is shown."""

    def __init__(self, function: UsersFunction, inputs: Schema) -> None:
        self.function, self.inputs = function, inputs
        bases = (each.__module__ for each in type(function.target).__mro__)
        self.is_pyg = function.is_class or any(each.startswith("torch_geometric.") for each in bases)

    @abstractmethod
    def of_graph(self, graph: GraphRecord) -> Arrays:
        """The function's result, checked."""

    @abstractmethod
    def extended(self, schema: Schema) -> Schema: ...

    @abstractmethod
    def applied(self, graphs: GraphColumns, made: Arrays) -> GraphColumns: ...

    def resume_from(self, made: Arrays) -> None:  # noqa: B027
        """Note whatever later graphs must have in common with these."""

    def compute(self, graphs: Iterable[tuple[str, GraphRecord]]) -> dict[str, Array]:
        """The graphs' arrays, end to end. Each graph comes after the words that name it in an error."""
        made = []
        with _generators_restored():
            for name, graph in graphs:
                _seed_generators(graph)
                try:
                    made.append(self.of_graph(graph))
                except PluginFailed as error:
                    size = f"{graph.num_nodes} nodes and {len(graph.src)} edges"
                    raise InputError(f"{error}\nThis was on {name}, which has {size}.") from error
        return joined(made)

    def shown(self, graph: GraphRecord) -> GraphRecord:
        """A copy, so that the function may change it, and can reach no target through an array's base."""
        node, edge, whole = (
            {f.name: np.array(graph.fields(level)[f.name]) for f in self.inputs.at(level)} for level in LEVELS
        )
        return GraphRecord(graph.num_nodes, graph.src.copy(), graph.dst.copy(), node, edge, whole)


def joined(pieces: Sequence[Arrays]) -> dict[str, Array]:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def as_array(value: Any) -> Array | None:
    """Of an array, a tensor, a sparse matrix or a list, where it holds real numbers."""
    if hasattr(value, "detach"):
        value = value.detach().cpu().to_dense()
    try:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    except (TypeError, ValueError):
        return None
    return array if array.dtype.kind in "biuf" else None


def _seed_generators(graph: GraphRecord) -> None:
    """From the graph itself, so that it gets the same draws in any worker, and again in `predict`."""
    seed = zlib.crc32(graph.src.tobytes() + graph.dst.tobytes(), graph.num_nodes)
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


@contextmanager
def _generators_restored() -> Iterator[None]:
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        if torch:
            torch.set_rng_state(states[2])
