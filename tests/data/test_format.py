"""The sample was written by format version 1. It must open for ever, so it is never regenerated."""

import hashlib
import json
from pathlib import Path

import h5py
import numpy as np

from gnnkit.data.store import load_dataset
from tests.data.builders import graphs_of, stored

SAMPLE = Path(__file__).parents[1] / "samples" / "dataset-v1"


def test_the_version_1_sample_opens_whole():
    dataset = load_dataset(SAMPLE)
    dataset.verify()
    assert (dataset.name, dataset.folds, dataset.notes) == ("sample", 2, ["A note."])
    assert dataset.shard_ranges == [range(2), range(2, 3)]
    assert [dataset.split(fold).test.tolist() for fold in range(2)] == [[2], [0]]
    whole = dataset.read()
    assert (whole.node_offsets.tolist(), whole.edge_offsets.tolist()) == ([0, 3, 4, 6], [0, 3, 3, 4])
    assert (whole.src.tolist(), whole.dst.tolist()) == ([2, 0, 1, 1], [0, 1, 2, 0])
    assert whole.node["x"].tolist() == [0, 1, 1, 0, 1, 0]
    assert whole.edge["x"].tolist() == [[2.5], [0.5], [1.5], [-1.0]]
    np.testing.assert_array_equal(whole.graph["y"], [1.25, np.nan, -3])
    assert whole.graph["tour"].tolist() == [0, 2, 1, 0, 1, 0]
    assert whole.graph["name"].tolist() == ["triangle", "", "pair \u00e9"]


def test_the_same_content_still_gets_the_same_id():
    sample = load_dataset(SAMPLE)
    again = stored(graphs_of(sample), sample.schema, [sample.split(0), sample.split(1)])
    assert again.content_id == sample.content_id


def test_the_documented_rule_gives_the_content_id_without_gnnkit():
    manifest = json.loads((SAMPLE / "manifest.json").read_text())
    graphs = hashlib.sha256()
    for shard in manifest["shards"]:
        with h5py.File(SAMPLE / shard["file"], "r", locking=False) as file:
            graphs.update(file["digests"][()].tobytes())
    with h5py.File(SAMPLE / "splits.h5", "r", locking=False) as file:
        splits = {
            f"{fold}/{part}": hashlib.sha256(members[()].astype("<i8").tobytes()).hexdigest()
            for fold, parts in file.items()
            for part, members in parts.items()
        }
    content = {"schema": manifest["schema"], "graphs": graphs.hexdigest(), "level": "graph", "splits": splits}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    assert hashlib.sha256(text.encode()).hexdigest() == manifest["content_id"]
