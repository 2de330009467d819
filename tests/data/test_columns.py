from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.data.columns import concatenate, join, lacks_reverse, record_at, take
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field, Schema, numbered
from tests.data.builders import EVERY_KIND, plain, random_records

SCHEMA = Schema(
    (
        Field("x", "node", "input", "int8", vocabulary=numbered(3)),
        Field("w", "edge", "input", "float32"),
        Field("y", "graph", "target", "float32"),
    )
)
GOOD = GraphRecord(2, np.array([0]), np.array([1]), {"x": [0, 2]}, {"w": [0.5]}, {"y": np.nan})


def unpacked(columns):
    return [plain(record_at(columns, index, EVERY_KIND)) for index in range(len(columns))]


@given(st.integers(0, 1000), st.lists(st.integers(0, 5), max_size=9))
def test_take_gives_the_graphs_that_were_put_in(seed, indices):
    records = random_records(6, seed)
    columns = concatenate(records, EVERY_KIND)
    assert unpacked(take(columns, indices)) == [plain(records[index]) for index in indices]
    assert unpacked(join([take(columns, [0, 1]), take(columns, range(2, 6))])) == unpacked(columns)


@given(st.integers(0, 1000))
def test_edges_are_sorted_and_one_way_edges_are_found(seed):
    [record] = random_records(1, seed)
    columns = concatenate([record], EVERY_KIND)
    edges = list(zip(columns.dst.tolist(), columns.src.tolist(), strict=True))
    assert edges == sorted(edges) and columns.src.dtype == columns.dst.dtype == np.int32
    expected = [edge[::-1] not in edges for edge in edges]
    assert lacks_reverse(columns.src, columns.dst, record.num_nodes).tolist() == expected


def test_no_graphs_give_empty_columns_of_the_right_shape():
    columns = concatenate([], EVERY_KIND)
    assert len(columns) == 0 and columns.node["x"].shape == (0, 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"num_nodes": 0}, "0 nodes"),
        ({"dst": np.array([2])}, "names node 2"),
        ({"src": np.array([-1])}, "names node -1"),
        ({"src": np.array([2**32])}, "names node 4294967296"),
        ({"src": np.array([0.5])}, "whole node numbers"),
        ({"src": np.array([0, 1])}, "equally long"),
        ({"node": {}}, "node fields"),
        ({"node": {"x": [0]}}, r"shape \(1,\), not \(2,\)"),
        ({"node": {"x": [0, 3]}}, "outside its vocabulary"),
        ({"node": {"x": [0, -1]}}, "outside its vocabulary"),
        ({"node": {"x": [0, 1.5]}}, "does not fit int8"),
        ({"node": {"x": [0, 256]}}, "does not fit int8"),
        ({"node": {"x": ["0", "1"]}}, "must hold numbers"),
        ({"edge": {"w": [np.nan]}}, "only a target may be missing"),
        ({"edge": {"w": [1e39]}}, "not a finite float32"),
        ({"graph": {"y": np.inf}}, "not a finite float32"),
    ],
)
def test_a_bad_record_is_refused_by_its_number(change, cause):
    with pytest.raises(InputError, match=f"graph 11: .*{cause}"):
        concatenate([GOOD, replace(GOOD, **change), GOOD], SCHEMA, first=10)


@pytest.mark.parametrize("indices", [[-1], [1], [True], [0.0]])
def test_take_refuses_what_is_not_a_graph_number(indices):
    with pytest.raises(InputError):
        take(concatenate([GOOD], SCHEMA), indices)
