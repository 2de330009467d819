"""A built-in feature's values beside a dataset, a file for each shard."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gnnkit.core.ids import short
from gnnkit.core.progress import track
from gnnkit.data.columns import checked_indices, offsets_at, offsets_of, rows_of
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Array, GraphColumns
from gnnkit.features.feature import Feature
from gnnkit.features.side_folder import SideFolder, Unwritable, warn_of_unwritable


@dataclass(frozen=True)
class SideFiles:
    dataset: Dataset
    feature: Feature

    @property
    def folder(self) -> SideFolder:
        dataset, request, version = self.dataset, self.feature.request, self.feature.version
        name = f"{request.replace(':', '-')}.v{version}"
        if dataset.content_id != dataset.manifest.content_id:  # a view of it, such as a rewired one
            name += f"-{short(dataset.content_id)}"
        return SideFolder(dataset.path / "features" / name, [dataset.content_id, request, version])

    def values_for(self, graphs: GraphColumns, indices: ArrayLike | None) -> Array:
        count = len(self.dataset)
        try:
            return self._gather(
                graphs, np.arange(count) if indices is None else checked_indices(indices, count)
            )
        except Unwritable:
            warn_of_unwritable(self.feature.request, self.dataset.path)
            return self.feature.values(self.dataset.read(indices))  # `graphs` may have been rewired

    def _gather(self, graphs: GraphColumns, chosen: Array) -> Array:
        dataset, level = self.dataset, self.feature.field.level
        offsets, ranges = offsets_at(graphs, level), dataset.shard_ranges
        rows = {"node": dataset.node_counts, "edge": dataset.edge_counts, "graph": np.ones(len(dataset), int)}
        result = np.empty((offsets[-1], *self.feature.field.shape), self.feature.field.dtype)
        homes = np.searchsorted([shard.stop for shard in ranges], chosen, "right")
        needed = np.unique(homes)
        with track(self.feature.request, len(needed)) as tracker:
            for number in needed:
                shard, places = ranges[number], np.flatnonzero(homes == number)
                within = rows_of(
                    offsets_of(rows[level][shard.start : shard.stop]), chosen[places] - shard.start
                )
                result[rows_of(offsets, places)] = self._values(shard)[within]
                tracker.advance()
        return result

    def _values(self, shard: range) -> Array:
        folder = self.folder
        if stored := folder.read(shard):
            return stored["values"]
        with folder.turn():
            if stored := folder.read(shard):
                return stored["values"]
            values = self.feature.values(self.dataset.read(np.arange(shard.start, shard.stop)))
            folder.write(shard, {"values": values})
        return values
