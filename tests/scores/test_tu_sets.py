"""The user's own TU files are read as their other files are."""

from pathlib import Path

import gnnkit


def from_tu(**files):
    """Twelve graphs of one node."""
    Path("S").mkdir()
    lines = {"A": [f"{k}, {k}" for k in range(1, 13)], "graph_indicator": range(1, 13), **files}
    for name, rows in lines.items():
        Path(f"S/S_{name}.txt").write_text("".join(f"{row}\n" for row in rows))
    return gnnkit.generate("tu", source="S")


def test_one_hot_labels_are_one_target_and_copies_are_said():
    dataset = from_tu(graph_labels=["1, 0, 0", "0, 0, 1", "0, 1, 0"] * 4)
    assert dataset.read().graph["y"].tolist() == [0, 2, 1] * 4
    assert "identical to a training graph" in dataset.notes[0]


def test_numbers_keep_their_precision():
    times = [1.7e9 + 1.5 * k for k in range(12)]
    dataset = from_tu(graph_attributes=[f"{each}, 1e60" for each in times], node_attributes=times)
    assert dataset.read().graph["y"][:, 0].tolist() == dataset.read().node["x"][:, 0].tolist() == times
    assert dataset.schema.balanced_targets and dataset.schema.fields[0].traits == ("standardised",)
    assert (dataset.schema.metric, dataset.notes) == ("mae", [])
