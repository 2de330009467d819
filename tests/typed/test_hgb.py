import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import gnnkit
from gnnkit.data.records import PARTS
from gnnkit.data.typed import own_rows, type_names
from tests.data.builders import write_folder

INFO = {
    "node.dat": {"node type": {"0": "author", "1": "paper"}},
    "link.dat": {"link type": {"0": {"start": "0", "end": "1", "meaning": "author-paper"}}},
    "label.dat": {"node type": {"0": {"0": "AI", "1": "Database"}}},
}
FILES = {
    "info.dat": json.dumps(INFO),
    "node.dat": "".join(f"{k}\tA {k}\t0\t{k},0.5\n" for k in range(7)) + "7\tOn it\t1\n",
    "link.dat": "0\t7\t0\t1.0\n6\t7\t0\t1.0\n",
    "label.dat": "".join(f"{k}\tA {k}\t0\t{k % 2}\n" for k in range(5)),
    "label.dat.test": "5\tA 5\t0\t1\n6\tA 6\t0\t0\n",
}


def test_dblp_has_the_published_counts(real_data):
    dataset = gnnkit.generate("hgb-dblp", source=real_data / "hgb/DBLP.zip")
    graph, split = dataset.graph(0), dataset.split()
    assert dataset.standard and "Lv et al." in dataset.manifest.provenance.terms
    assert type_names(dataset.schema, "node") == ("author", "paper", "term", "venue")
    assert np.bincount(graph.node["type"]).tolist() == [4057, 14328, 7723, 20]
    assert (len(graph.src), len(np.unique(graph.edge["type"]))) == (239566, 6)
    shapes = [graph.node[f.name][own_rows(f, graph.node)].shape for f in dataset.schema.at("node", "input")]
    assert shapes[1:] == [(4057, 334), (14328, 4231), (7723, 50)]
    assert [len(split[part]) for part in PARTS] == [974, 243, 2840]
    assert np.flatnonzero(graph.node["y"] >= 0).tolist() == list(range(4057))


def test_the_download_goes_by_its_name_and_windows_files_read_alike():
    dataset = gnnkit.generate("hgb-dblp", source=write_folder("DBLP", FILES))
    graph = dataset.graph(0)
    assert graph.node["author.x"].tolist() == [*([k, 0.5] for k in range(7)), [0, 0]]
    assert (graph.node["y"].tolist(), graph.src.tolist()) == ([0, 1, 0, 1, 0, 1, 0, -1], [0, 6])
    assert not dataset.standard and "not the published hgb-dblp" in dataset.notes[0]
    for name, text in FILES.items():
        Path("DBLP", name).write_text(text + "\n", "utf-8-sig", newline="\r\n")
    mirrored = shutil.make_archive(f"{os.environ['GNNKIT_MIRROR']}/DBLP", "zip", ".", "DBLP")
    try:
        assert gnnkit.generate("hgb-dblp", alias="fetched").content_id == dataset.content_id
    finally:
        Path(mirrored).unlink()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("label.dat.test", None, None, "it has no label.dat.test"),
        ("info.dat", "link type", "links", "info.dat: it is not in the layout of HGB's DBLP"),
        (
            "node.dat",
            "3,0.5",
            "3",
            "node.dat, line 4: it has 1 features, and the first node of its type has 2",
        ),
        ("node.dat", "3,0.5", "3,x", "node.dat, line 4: its features are not numbers"),
        ("node.dat", "3\tA", "4\tA", "node.dat, line 4: the id is '4', where 3 is next"),
        ("node.dat", "7\tOn it\t1\n", "", "link.dat, line 1: the node '7' is not one of 0 to 6"),
        ("link.dat", "6\t7", "6\t5", "link.dat, line 2: node 5 is of the type 'author', not 'paper'"),
        ("link.dat", "6\t7\t0\t1.0\n", "6\t7", "link.dat, line 2: it has 2 tab-separated cells, not 4"),
        ("label.dat.test", "5\tA", "4\tA", "label.dat.test, line 1: node 4 has a label already"),
        ("label.dat.test", "\t0\t1", "\t0\t0,1", "line 1: the class '0,1' is not one of 0 to 1"),
    ],
)
def test_a_damaged_file_is_named_with_its_line(cli, name, old, new, message):
    files = {
        key: text.replace(old, new) if key == name else text
        for key, text in FILES.items()
        if old or key != name
    }
    result = cli("generate", "hgb-dblp", "--from", write_folder("DBLP", files))
    assert result.exit_code == 2
    assert message in " ".join(result.stderr.split())
