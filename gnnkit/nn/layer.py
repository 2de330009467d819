"""The contract between a layer and the network that stacks it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor

from gnnkit.core.errors import InputError
from gnnkit.core.spec import Activation
from gnnkit.graph import Graph
from gnnkit.nn.auxiliary import AddsLosses

if TYPE_CHECKING:
    from gnnkit.nn.encoders import StateFactors
    from gnnkit.nn.modules import Tail


@dataclass(frozen=True)
class Context:
    """All that a layer may know when it is built."""

    d_in: int
    d_out: int
    d_edge: int = 0  # the width of `e`; 0 when `e` is None
    edge_types: int = 0  # how many values `g.edge["x"]` takes, where it is the one edge input and a category
    index: int = 0
    layers: int = 1
    batch_norm: bool = True
    size_norm: bool = False
    activation: Activation = "relu"
    dropout: float = 0.0
    mean_log_degree: float = 1.0  # of log(degree + 1), over the training nodes
    max_nodes: int = 1  # of the training graphs
    residual: bool = True
    gives_logits: bool = False  # no head follows, so the output must stay unbounded
    edge_sizes: tuple[int, ...] = ()  # of the columns of `g.edge["x"]`, for `reads_edge_table`

    @property
    def is_last(self) -> bool:
        return self.index == self.layers - 1

    def bare(self) -> "Context":
        """With no norm, activation, residual or dropout."""
        return replace(
            self, batch_norm=False, size_norm=False, activation="none", residual=False, dropout=0.0
        )

    def skip(self, state: Tensor) -> Tensor | None:
        """`state` as a residual: None where residuals are off or the width changes."""
        return state if self.residual and state.shape[1] == self.d_out else None

    def join(self, state: Tensor, update: Tensor) -> Tensor:
        """`update`, with `state` added where it can be a residual."""
        return update if self.skip(state) is None else state + update


class UnsuitableWidth(InputError):
    """A layer cannot have this width. The search for the widest model within a budget passes over it."""

    @classmethod
    def unless_divided(cls, width: int, heads: int) -> None:
        if width % heads:
            cause = f"{heads} heads do not divide the width {width}; change model.width or model.args.heads"
            raise cls(cause, about=("model.width", "model.args.heads"))


class Layer(AddsLosses):
    """One round of message passing, built as `Class(ctx, **model.args)`.

    The stack follows it with size norm, batch norm, activation, residual and dropout.
    """

    # The layer applies the norms and dropout that its context asks for, so the stack does not.
    normalises_itself: ClassVar[bool] = False
    # The layer applies the activation and the residual too, to nodes and edges, so the stack adds nothing.
    owns_tail: bool = False
    # `e` is a state as wide as `h`, to which the stack gives the same tail. Without edge features it
    # starts from a constant.
    updates_edges: ClassVar[bool] = False
    # Where `ctx.edge_sizes` is not empty, `e` comes with a row for each combination of those categories.
    reads_edge_table: ClassVar[bool] = False
    # `e` holds the edges' inputs as they are, with categories one-hot, for the layer's own linear map.
    embeds_edges: ClassVar[bool] = False
    # A GPU may pad the batch and replay the step: the layer gives the masks to whatever mixes graphs, and
    # never reads a tensor's values on the host.
    accepts_padding: bool = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A base cannot vouch for what its subclass does, so each class says so itself.
        cls.accepts_padding = vars(cls).get("accepts_padding", False)
        cls.reads_edge_table = vars(cls).get("reads_edge_table", False)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Map [nodes, d_in] to [nodes, d_out], and pass on or update the [edges, d_edge] edge states."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(g, h, e)")

    def with_tails(
        self, g: Graph, h: Tensor, e: Tensor | None, tails: Sequence["Tail"], factors: "StateFactors"
    ) -> tuple[Tensor, Tensor | None]:
        """Optional: a faster way to what `forward` and then the tails give, with the same random draws.

        `tails` has the nodes' tail, then the edges' if the layer updates them. The stack does not use an
        inherited one, since a subclass may compute something else.
        """
        raise NotImplementedError
