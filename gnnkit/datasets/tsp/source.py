"""TSP: which edges of a nearest-neighbour graph lie on the shortest tour, for random cities or your own."""

import dataclasses
import importlib.metadata
import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Annotated, Any

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.seeds import stream
from gnnkit.data.records import PARTS, GraphColumns, GraphRecord, Part, Split
from gnnkit.data.splits import Counts
from gnnkit.datasets.source import IndexedPlan, Remarks, Request
from gnnkit.datasets.tsp.files import Spool, files_by_part, instance_files, read_items
from gnnkit.datasets.tsp.graphs import SCHEMA, describe_tours, tour_graph
from gnnkit.datasets.user.splits import RATIO
from gnnkit.files.archives import Archive, Limits, Member
from gnnkit.tsp import Instance, Solution, solve
from gnnkit.tsp.concorde import find_concorde
from gnnkit.tsp.instance import check_size
from gnnkit.tsp.solver import choose_solver

VERSION = 1
OPTIONS = {"n", "seed", "source", "solver"}

_Positive = Annotated[int, msgspec.Meta(ge=1)]
_FILES_NAMED = 4
_TIME_GROWS_AS = 2.5  # the power of the number of cities


class Settings(Limits, frozen=True, kw_only=True):
    min_nodes: _Positive = 50
    max_nodes: _Positive = 500
    neighbours: _Positive = 25
    max_lp_solves: Annotated[int, msgspec.Meta(ge=0)] | None = None
    solve_again: bool = False
    swap_val_test: bool = False
    max_graph_nodes: _Positive = 10_000  # for kept labels: finding the neighbours takes n^2 steps


class _Tours(IndexedPlan):
    def __init__(self, request: Request[Settings], counts: Counts, *, solves: bool) -> None:
        super().__init__(SCHEMA, counts)
        self.settings, self.seed, self.scratch = request.settings, request.seed, request.scratch
        self.changes: list[str] = []
        self.costly = solves
        if solves:
            self.solver = choose_solver(request.solver or "auto", self.settings.max_lp_solves)

    def _solved(self, instance: Instance) -> GraphRecord:
        limit = self.settings.max_lp_solves
        solution = solve(instance, solver=self.solver, max_lp_solves=limit, scratch=self.scratch)
        return tour_graph(instance, solution, self.settings.neighbours)

    def fingerprint(self) -> dict[str, Any]:
        if not self.costly:
            return {"solver": "none"}
        if self.solver == "concorde" and (concorde := find_concorde()):
            return {"solver": "concorde", "concorde_interface": concorde.interface}
        return {"solver": "builtin", "highspy": importlib.metadata.version("highspy")}

    def remarks(self, shards: Iterator[GraphColumns]) -> Remarks:
        return dataclasses.replace(describe_tours(shards, self.settings.neighbours), changes=self.changes)


class RandomTours(_Tours):
    def __init__(self, request: Request[Settings]) -> None:
        for key in ("solve_again", "swap_val_test", *Limits.__struct_fields__):
            request.refuse_setting(key, "it is for instances read with --from")
        fewest, most = request.settings.min_nodes, request.settings.max_nodes
        if fewest > most:
            raise InputError(f"setting min_nodes ({fewest}) is above max_nodes ({most})")
        check_size(most, "setting max_nodes")
        super().__init__(request, request.counts(), solves=True)

    def _instance(self, index: int) -> Instance:
        rng = stream(self.seed, *self.counts.locate(index))
        return random_instance(rng, self.settings.min_nodes, self.settings.max_nodes)

    def graph(self, index: int) -> GraphRecord:
        return self._solved(self._instance(index))

    def cost(self, index: int) -> float:
        return len(self._instance(index)) ** _TIME_GROWS_AS


def random_instance(rng: np.random.Generator, fewest: int, most: int) -> Instance:
    """The points are drawn as float32, so that the stored ones are exactly those that were solved."""
    return Instance.from_points(rng.random((rng.integers(fewest, most, endpoint=True), 2), np.float32))


class ImportedTours(_Tours):
    standard = False

    def __init__(self, request: Request[Settings]) -> None:
        for key in ("min_nodes", "max_nodes"):
            request.refuse_setting(key, "the files decide the sizes")
        archive = request.files()
        files = instance_files(archive)
        parts = files_by_part(files)
        if request.entry.variant == "official":
            if request.settings.solve_again:
                raise InputError("the official labels are frozen; to solve again use `generate tsp --from`")
            if not (parts and all(parts.values())):
                raise archive.lacks("set of three files named as tsp50-500_train.txt, _val.txt and _test.txt")
            self.standard = True

        self.spool = Spool(request.scratch / "instances")
        self.is_shuffled = parts is None
        counts = self._read_unsplit(request, files) if parts is None else self._read_parts(request, parts)
        if not self.spool.unsolved:
            reason = "the files' own tours are kept, unless you add --set solve_again=true"
            request.refuse("solver", reason)
            request.refuse_setting("max_lp_solves", reason)
        super().__init__(request, counts, solves=self.spool.unsolved > 0)

        self.changes = list(self._changes(archive, files))

    def _changes(self, archive: Archive, files: Sequence[Member]) -> Iterator[str]:
        read = {file.path for file in files}
        if unread := sorted(member.path.name for member in archive.members if member.path not in read):
            more = f" and {len(unread) - _FILES_NAMED} more" if len(unread) > _FILES_NAMED else ""
            yield f"Left unread: {', '.join(unread[:_FILES_NAMED])}{more}."
        if self.spool.without_points:
            yield f"Node x is 0 in {self.spool.without_points} of the graphs, as their files have no points."
        if self.settings.swap_val_test:
            yield "The file named val is the test part, and the file named test is for validation."
        if empty := " or ".join(part for part in PARTS if not self.counts[part]):
            cause = "a split needs three instances" if self.is_shuffled else "no file is named so"
            yield f"There is no {empty} part, as {cause}."

    def _read(self, request: Request[Settings], files: Sequence[Member], most: int | None) -> int:
        return self.spool.extend(islice(read_items(files, keep_tours=not request.settings.solve_again), most))

    def _read_parts(self, request: Request[Settings], parts: dict[Part, list[Member]]) -> Counts:
        request.refuse("seed", "the files' names fix the split")
        if request.settings.swap_val_test:
            parts = {**parts, "val": parts["test"], "test": parts["val"]}
        most = request.counts() if request.n else None
        return Counts(*(self._read(request, parts[part], most[part] if most else None) for part in PARTS))

    def _read_unsplit(self, request: Request[Settings], files: Sequence[Member]) -> Counts:
        request.refuse_setting("swap_val_test", "no files are named val and test")
        most = request.counts() if request.n else None
        total = self._read(request, files, most.total if most else None)
        if most and total == most.total:
            return most
        return RATIO.dividing(total) if total >= len(PARTS) else Counts(0, 0, total)

    def graph(self, index: int) -> GraphRecord:
        instance, tour = self.spool[index]
        if tour is None:
            return self._solved(instance)
        kept = Solution(tour, instance.tour_length(tour), proven=False, gap=math.nan)
        return tour_graph(instance, kept, self.settings.neighbours)

    def cost(self, index: int) -> float:
        return self.spool.sizes[index] ** _TIME_GROWS_AS

    def splits(self) -> Sequence[Split]:
        split = self.counts.split()
        if not self.is_shuffled:
            return [split]
        order = stream(self.seed, "split").permutation(self.counts.total)
        train, val, test = (np.sort(order[split[part]]) for part in PARTS)
        return [Split(train, val, test)]


def plan(request: Request[Settings]) -> IndexedPlan:
    return ImportedTours(request) if request.source or request.entry.urls else RandomTours(request)
