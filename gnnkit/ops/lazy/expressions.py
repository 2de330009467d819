"""What a lazy tensor stands for: each edge's row, flattened, as a function of tensors that nobody can change.

Leaves are `gathered` (rows of a tensor, by an index), `edge` (a row for each edge), `shared` (one row for
all) and `number`. Other nodes are element-wise, or a `pick` or a `sum` within the row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

# Beyond so many operations on vectors, a kernel takes longer to compile than it is likely to save.
MOST_WORK = 700


@dataclass(eq=False, slots=True)
class Index:
    """The row that each edge reads or adds to. Only kernels need more than `tensor`."""

    tensor: Tensor
    gather: Callable[[Tensor], Tensor] | None = None  # a backend's own, for `index_select`
    values: Any = None
    rows: int = 0  # the highest value, and one
    descents: int = 0
    groups: Any = None

    def take(self, rows: Tensor) -> Tensor:
        return self.gather(rows) if self.gather else rows.index_select(0, self.tensor)


class Node:
    __slots__ = ("args", "detail", "learned", "op", "stored", "tensor", "width", "work")

    def __init__(
        self, op: str, width: int, args: tuple["Node", ...] = (), detail: Any = None, tensor: Any = None
    ) -> None:
        self.op, self.width, self.args, self.detail, self.tensor = op, width, args, detail, tensor
        self.stored: Node | None = None  # a leaf with this node's values, once they were worked out
        self.work: int = 1 + width // 16
        # The tensors that this node's gradient reaches, by id.
        self.learned: dict[int, Tensor] = {}
        if tensor is not None and tensor.requires_grad:
            self.learned = {id(tensor): tensor}
        for arg in args:
            self.work += arg.work
            if op != "detach":
                self.learned = self.learned | arg.learned


def edge_rows(tensor: Tensor) -> Node:
    return Node("edge", tensor.numel() // len(tensor), tensor=tensor)


def gathered(tensor: Tensor, index: Index) -> Node:
    return Node("gathered", tensor.numel() // len(tensor), detail=index, tensor=tensor)


def shared(tensor: Tensor) -> Node:
    return Node("shared", tensor.numel(), tensor=tensor)


def number(value: float) -> Node:
    return Node("number", 0, detail=value)


class Step(NamedTuple):
    """A node without data. A leaf that the key gathers is `grouped`; another's `detail` is its index."""

    op: str
    width: int
    args: tuple[int, ...]
    detail: Any
    is_learned: bool


Steps = tuple[Step, ...]


class Program(NamedTuple):
    """`steps` alone decide the kernel. It visits the edges in groups of one value of `key`."""

    steps: Steps
    leaves: list[Step]  # those that read a tensor
    edges: int
    key: Index | None
    indices: list[Index]
    numbers: list[float]


def program_of(root: Node, edges: int, key: Index | None = None) -> tuple[Program, list[Tensor]]:
    """With the leaves' tensors. The key is by default the index that is nearest to sorted."""
    places: dict[Node, int] = {}
    _visit(root, places)
    if key is None:
        used = (node.detail for node in places if node.op == "gathered")
        key = min(used, key=lambda index: index.descents, default=None)
    reached = {root} if root.learned else set()
    for node in reversed(places):
        if node in reached:
            reached.update(arg for arg in node.args if arg.learned)
    steps, leaves, tensors, indices, numbers = [], [], [], list[Index](), []
    for node in places:
        op, detail, is_learned = node.op, node.detail, node in reached
        if op == "number":
            numbers.append(detail)
            detail = None
        elif op == "gathered" and detail is key:
            op, detail = "grouped", None
        elif op == "gathered":
            if detail not in indices:
                indices.append(detail)
            detail = indices.index(detail)
        steps.append(Step(op, node.width, tuple([places[arg] for arg in node.args]), detail, is_learned))
        if node.tensor is not None:
            leaves.append(steps[-1])
            tensors.append(node.tensor if is_learned else node.tensor.detach())
    return Program(tuple(steps), leaves, edges, key, indices, numbers), tensors


def _visit(node: Node, places: dict[Node, int]) -> None:
    for arg in node.args:
        if arg not in places:
            _visit(arg, places)
    places[node] = len(places)
