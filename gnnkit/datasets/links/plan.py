"""Takes the held-out links out of a source's graph before it is stored, so that nothing can see them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.seeds import stream
from gnnkit.core.text import counted
from gnnkit.data.columns import concatenate, lacks_reverse, record_at
from gnnkit.data.leaks import PART_NAMES
from gnnkit.data.links import NonLinks, link_keys, links_of
from gnnkit.data.records import HELD_OUT, PARTS, Array, GraphColumns, GraphRecord, Part, Split
from gnnkit.data.schema import Schema
from gnnkit.data.staging import Assembly
from gnnkit.datasets.links.categories import without_unused_edge_categories
from gnnkit.datasets.links.settings import LinkRequest
from gnnkit.datasets.source import IndexedPlan, Plan, Remarks, Request, StreamedPlan
from gnnkit.datasets.user.common import Import
from gnnkit.datasets.user.splits import with_validation

_USUAL_SHARES = (85, 5, 10)
_USUAL_NEGATIVES = {"random": 1, "hard": 500}
# What a source says of its own targets and split, neither of which is kept.
_OF_THE_SOURCES_SPLIT = re.compile("Shared between splits|^Nothing is in the")
_OF_THE_SOURCES_TASK = re.compile(
    r"The (split of the|\w+s are split|\w+ target)|It has no validation part"
    r"|There is no target|It holds \d+ splits|Kept \d+ nodes that have no label"
)


class LinkPlan(StreamedPlan):
    """Nothing about training or validation is drawn with knowledge of the test links."""

    def __init__(self, source: Plan, request: Request[Any], links: LinkRequest) -> None:
        self.source, self.request, self.settings = source, request, links.settings
        self.standard, self.total = source.standard and links.is_catalogued, 1
        self.changes: list[str] = []
        kept = [field for field in source.schema.fields if field.role != "target"]
        self.schema = Schema(tuple(kept))
        # Read at once, since the schema depends on which edges stay.
        fields, self.record = without_unused_edge_categories(kept, self._training_graph())
        self.schema = Schema(fields, metric="mrr", links=True)

    def graphs(self) -> Iterator[GraphRecord]:
        yield self.record

    def _training_graph(self) -> GraphRecord:
        self.whole = concatenate([self._only_graph()], self.source.schema)
        graph = record_at(self.whole, 0, self.source.schema)
        edge_keys = link_keys(np.stack([graph.src, graph.dst], axis=1))
        keys = np.unique(edge_keys[edge_keys >= 0])
        parts = self._given_parts(keys, edge_keys) if self._keeps_own_split else self._random_parts(len(keys))
        train, val, test = (links_of(keys[parts == number]) for number in range(len(PARTS)))
        split = Split(train, val, test, "link")
        self.own_splits = [replace(split, negatives={p: self._negatives(graph, split, p) for p in HELD_OUT})]

        stays = ~np.isin(edge_keys, keys[parts > 0])
        self.changes.append(f"The graph keeps {stays.sum():,} of its {counted(len(stays), 'edge')}.")
        if lacks_reverse(graph.src, graph.dst, graph.num_nodes).any():
            self.changes.append("A link has no direction, though messages follow the one-way edges.")
        return GraphRecord(
            graph.num_nodes,
            graph.src[stays],
            graph.dst[stays],
            {f.name: graph.node[f.name] for f in self.schema.at("node")},
            {f.name: graph.edge[f.name][stays] for f in self.schema.at("edge")},
            {f.name: graph.graph[f.name] for f in self.schema.at("graph")},
        )

    def remarks(self, shards: Iterator[GraphColumns]) -> Remarks:
        said = self.source.remarks(iter([self.whole]))
        changes = [each for each in said.changes if not _OF_THE_SOURCES_TASK.match(each)]
        changes += [f"Left out the {field.level} targets." for field in self.source.schema.targets]
        notes = [each for each in said.notes if not _OF_THE_SOURCES_SPLIT.search(each)]
        return Remarks(notes, [*changes, *self.changes], said.provenance)

    def as_read(self, assembly: Assembly) -> Assembly:
        """With the edges that the source gave, which are those that a published count is of."""
        return replace(assembly, edge_counts=np.diff(self.whole.edge_offsets))

    def _only_graph(self) -> GraphRecord:
        source = self.source
        if isinstance(source, StreamedPlan):
            graphs = list(islice(source.graphs(), 2))
        else:
            graphs = [source.graph(0)] if isinstance(source, IndexedPlan) and source.counts.total == 1 else []
        if len(graphs) != 1:
            cause = f"task=link needs a single graph, which {self.request.entry.name} does not give here"
            raise InputError(cause, about="task")
        return graphs[0]

    @property
    def _keeps_own_split(self) -> bool:
        is_given = isinstance(self.source, Import) and self.source.given == "edge"
        return is_given and self.settings.link_split is None

    def _random_parts(self, count: int) -> Array:
        shares = self.settings.link_split or _USUAL_SHARES
        val, test = (int(count * share / sum(shares) + 1e-9) for share in shares[1:])
        sizes = [count - val - test, val, test]
        written = "/".join(f"{share:g}" for share in shares)
        if not min(sizes):
            cause = f"a split of {written} leaves a part empty, since there are only {counted(count, 'link')}"
            raise InputError(f"{cause}; change link_split", about="link_split")
        self.changes.append(f"The links are split {written} at random, with seed {self.request.seed}.")
        # Test comes first, so that one seed and one test share always give the same test links.
        parts = np.empty(count, np.int8)
        parts[stream(self.request.seed, "links").permutation(count)] = np.repeat([2, 1, 0], sizes[::-1])
        return parts

    def _given_parts(self, keys: Array, edge_keys: Array) -> Array:
        """A link is in the latest part of any of its edges, and in training if they have none."""
        given, *other_folds = self.source.splits()
        parts, mentions = np.zeros(len(keys), np.int8), np.zeros(len(keys), np.int8)
        for number, part in enumerate(PARTS):
            members = np.isin(keys, edge_keys[given[part]])
            parts[members], mentions = number, mentions + members
        self.changes.append(f"The split of the links is the file's {'first' if other_folds else 'own'}.")
        if repeated := np.count_nonzero(mentions > 1):
            self.changes.append(
                f"Links with edges in several parts ({repeated:,}) went to the latest of those."
            )
        if (completed := with_validation(parts)) is not parts:
            self.changes.append("It has no validation links, so a ninth of its training links became those.")
        for number, part in enumerate(PARTS):
            if number not in completed:
                cause = f"the file's split has no {PART_NAMES[part]} links"
                raise InputError(f"{cause}; --set link_split=85,5,10 splits them at random")
        return completed

    def _negatives(self, graph: GraphRecord, split: Split, part: Part) -> Array:
        kind, links, name = self.settings.negatives, split[part], PART_NAMES[part]
        each = self.settings.negatives_per_link or _USUAL_NEGATIVES[kind]
        earlier = np.concatenate([split[before] for before in PARTS[: PARTS.index(part)]])
        random = stream(self.request.seed, f"{part} negatives")
        if kind == "hard":
            from gnnkit.datasets.links.hard_negatives import Likeness, hard_negatives  # SciPy is slow to load

            has_x = any(f.name == "x" and not f.vocabulary for f in self.schema.at("node", "input"))
            likeness = Likeness(graph.num_nodes, split.train, graph.node["x"] if has_x else None)
            drawn = hard_negatives(likeness, links, earlier, each // 2, random)
            self.changes.append(
                f"Each {name} link is ranked among {drawn.shape[1]:,} hard negatives of its own."
            )
            return drawn
        free = NonLinks(graph.num_nodes, np.concatenate([earlier, links]))
        if not free.count:
            raise InputError("every two nodes are linked, so there is nothing to tell a link from")
        drawn = free.draw(random, min(each * len(links), free.count), distinct=True)
        self.changes.append(f"The {name} links are ranked among {counted(len(drawn), 'random negative')}.")
        return drawn
