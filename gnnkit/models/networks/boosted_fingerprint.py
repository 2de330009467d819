from typing import Annotated

import numpy as np
import torch
from msgspec import Meta
from scipy import sparse
from torch import Tensor

from gnnkit.batching.batch import BatchSource
from gnnkit.core.progress import log, track
from gnnkit.core.seeds import stream
from gnnkit.core.spec import Count, Natural, Positive
from gnnkit.data.records import Array
from gnnkit.graph import Graph
from gnnkit.models.fitting.boosted_trees import Boosting, fit_trees, tree_outputs
from gnnkit.models.fitting.stored_sizes import take_stored_sizes
from gnnkit.models.fitting.subtree_counts import Coloured, colour_rounds
from gnnkit.models.flat_inputs import FlatFields
from gnnkit.models.network import Blueprint, Network, Output

# The columns of molecules that Morgan's invariants leave out.
_BEYOND_MORGAN = (
    *("aromatic", "chiral tag", "chirality", "double bond", "hybridisation"),
    *("conjugated", "geometry", "stereo"),
)


class BoostedFingerprint(Network):
    """Gradient-boosted trees on counted Morgan fingerprints (Rogers and Hahn 2010).

    A fingerprint counts a graph's neighbourhoods of up to `radius` edges. The `features` kinds that occur in
    the most training graphs each get a column, so none collide. A graph's own inputs are further columns.
    """

    colours: Tensor
    texts: Tensor  # LightGBM's description of each target column's trees, and a zero byte after it

    def __init__(
        self,
        plan: Blueprint,
        *,
        radius: Natural = 2,
        features: Count = 2048,
        ignored: tuple[str, ...] = _BEYOND_MORGAN,
        trees: Count = 500,
        rate: Positive = 0.05,
        leaves: Annotated[int, Meta(ge=2, le=1 << 17)] = 31,
        leaf_rows: Count = 10,
        column_share: Annotated[float, Meta(gt=0, le=1)] = 0.3,
    ) -> None:
        super().__init__()
        self.radius, self.features, self.ignored = radius, features, ignored
        self.boosting = Boosting(trees, rate, leaves, leaf_rows, column_share)
        of_edges = plan.schema.at("edge", "input") if plan.settings.edge_features else ()
        self.inputs = [*plan.schema.at("node", "input"), *of_edges]
        self.beside = FlatFields(plan.schema.at("graph", "input"))
        (target,) = plan.schema.targets
        self.classes = [len(names) for names in target.vocabulary or [()] * target.width]
        self.scaling = plan.statistics.targets.get("graph")
        self.register_buffer("colours", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("texts", torch.zeros(len(self.classes), dtype=torch.uint8))
        self.register_load_state_dict_pre_hook(take_stored_sizes)

    def prepare(self, train: BatchSource, val: BatchSource, seed: int) -> None:
        for field in self.inputs:
            if not field.vocabulary:
                log.warning(
                    "a fingerprint counts only categories, not the %s input %r", field.level, field.name
                )
        # Two passes, so that the atoms' colours are held for only one batch at a time.
        present = [self.coloured(batch.graph).in_each_graph() for batch in train.epoch()]
        colours, graphs = np.unique(np.concatenate(present), return_counts=True)
        commonest = np.sort(colours[np.argsort(-graphs, kind="stable")[: self.features]])
        self.colours = torch.from_numpy(commonest).to(self.colours)
        read = [(self.columns(batch.graph), batch.targets["graph"].cpu().numpy()) for batch in train.epoch()]
        columns, targets = sparse.vstack([each for each, _ in read], "csr"), np.vstack([t for _, t in read])
        if self.scaling:
            targets = (targets - self.scaling.offset) / self.scaling.scale
        texts = []
        with track("boosted-fingerprint: targets", len(self.classes)) as progress:
            for at, classes in enumerate(self.classes):
                own_seed = int(stream(seed, "trees", at).integers(1 << 30))
                texts.append(fit_trees(columns, targets[:, at], classes, self.boosting, own_seed))
                progress.advance()
        self.texts = torch.frombuffer(bytearray(b"\0".join(texts) + b"\0"), dtype=torch.uint8).to(self.texts)

    def coloured(self, g: Graph) -> Coloured:
        categories = [field for field in self.inputs if field.vocabulary]
        return Coloured(colour_rounds(g, categories, self.radius, self.ignored), g.node_counts.cpu().numpy())

    def columns(self, g: Graph) -> sparse.csr_matrix:
        counts = self.coloured(g).counts(self.radius, self.colours.cpu().numpy())
        beside = sparse.csr_array(self.beside(g.graph, g.num_graphs).cpu().numpy())
        return sparse.csr_matrix(sparse.hstack([counts, beside]), dtype=np.float32)

    def forward(self, g: Graph) -> Output:
        columns, texts = self.columns(g), self.texts.cpu().numpy().tobytes().split(b"\0")
        outputs: list[Array] = [
            tree_outputs(text, columns, classes) for text, classes in zip(texts, self.classes, strict=False)
        ]
        return Output({"graph": torch.from_numpy(np.hstack(outputs)).to(self.beside.numbers.one)})
