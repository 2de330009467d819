import csv
import gzip
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gnnkit
from gnnkit.data.catalog import Published, load_catalog
from gnnkit.data.records import PARTS
from gnnkit.datasets.published.molecular import ogb
from gnnkit.datasets.published.molecular.ogb_files import read_files
from gnnkit.files.archives import Archive, Limits
from tests.data.builders import write_folder
from tests.ogb_package import from_ogb

# Graphs, mean nodes and bonds, the split, labels, and the first label's positives in each part.
PUBLISHED = {
    "hiv": (41127, 25.51, 27.47, [32901, 4113, 4113], 1, [1232, 81, 130]),
    "bace": (1513, 34.09, 36.86, [1210, 151, 152], 1, [480, 130, 81]),
    "bbbp": (2039, 24.06, 25.95, [1631, 204, 204], 1, [1369, 83, 108]),
    "esol": (1128, 13.29, 13.68, [902, 113, 113], 1, None),
    "freesolv": (642, 8.72, 8.39, [513, 64, 65], 1, None),
    "tox21": (7831, 18.57, 19.29, [6264, 783, 784], 12, None),
    "sider": (1427, 33.64, 35.36, [1141, 143, 143], 27, None),
    "lipo": (4200, 27.04, 29.50, [3360, 420, 420], 1, None),
}
# Four graphs as ogbg-ppa has them: no node features, numbers on the edges, and several classes.
SMALL = {
    "raw/num-node-list.csv": "2\n3\n1\n2\n",
    "raw/num-edge-list.csv": "1\n2\n0\n1\n",
    "raw/edge.csv": "0,1\n2,0\n1,2\n1,0\n",
    "raw/edge-feat.csv": "0.5,1\n0.25,2\n0.75,3\n1.5,4\n",
    "raw/graph-label.csv": "2\n0\n\n1\n",
    "split/species/train.csv": "3\n0\n",
    "split/species/valid.csv": "1\n",
    "split/species/test.csv": "2\n",
}


def archive_of(real_data, name):
    return next((real_data / "ogb").glob(f"{name}*.zip"))


def edge_rows(src, dst, x):
    return sorted(np.column_stack([src, dst, x]).tolist())


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_real_files_have_the_published_counts(real_data, name):
    graphs, nodes, bonds, split, labels, positives = PUBLISHED[name]
    with Archive([archive_of(real_data, name)], Limits()) as archive:
        files = read_files(archive, None, coded=True)
    means = files.node_offsets[-1] / graphs, files.edge_offsets[-1] / graphs
    assert (files.labels.shape, np.round(means, 2).tolist()) == ((graphs, labels), [nodes, bonds])
    entry = load_catalog()[f"ogbg-mol{name}"]
    assert [len(files.split[part]) for part in PARTS] == split == [entry.counts[part] for part in PARTS]
    assert entry.published.matches(Published(graphs, means[0], 2 * means[1]))
    assert round(np.isnan(files.labels).mean(), 3) == (0.171 if name == "tox21" else 0)
    if positives:
        assert [files.labels[files.split[part]].sum() for part in PARTS] == positives


@pytest.mark.parametrize(("name", "metric"), [("bace", "roc-auc"), ("freesolv", "rmse")])
def test_every_graph_is_that_of_ogbs_own_reader(real_data, cli, name, metric):
    dataset = gnnkit.generate(f"ogbg-mol{name}", source=archive_of(real_data, name))
    assert (dataset.standard, dataset.schema.metric) == (True, metric)
    assert "MoleculeNet" in cli("info", dataset.name).stdout
    zipfile.ZipFile(archive_of(real_data, name)).extractall("unpacked")
    theirs = from_ogb("io.read_graph_raw").read_csv_graph_raw(f"unpacked/{name}/raw", add_inverse_edge=True)
    ours = dataset.read()
    assert np.array_equal(ours.node["x"], np.concatenate([each["node_feat"] for each in theirs]))
    for k, each in enumerate(theirs):
        own = slice(*ours.edge_offsets[k : k + 2])
        found = edge_rows(ours.src[own], ours.dst[own], ours.edge["x"][own])
        assert found == edge_rows(*each["edge_index"], each["edge_feat"])
    labels = np.loadtxt(f"unpacked/{name}/raw/graph-label.csv.gz", np.float32)
    assert np.array_equal(ours.graph["y"], labels)
    assert sorted(np.loadtxt(f"unpacked/{name}/split/scaffold/valid.csv.gz")) == list(dataset.split().val)
    assert gnnkit.generate("ogb", source="unpacked").content_id == dataset.content_id


def test_a_small_copy_has_both_classes_and_grows_by_adding_graphs(real_data):
    parts = []
    for n in (16, 40):
        dataset = gnnkit.generate("ogbg-molbbbp", source=archive_of(real_data, "bbbp"), n=n)
        split, fields = dataset.split(), dataset.read().graph
        assert (len(split.train), dataset.standard) == (n, False)
        assert all(set(fields["y"][split[part]]) == {0, 1} for part in PARTS)
        parts.append([set(fields["smiles"][split[part]]) for part in PARTS])
    assert all(fewer < more for fewer, more in zip(*parts, strict=True))


def test_a_smiles_is_predicted_as_its_stored_graph(real_data, cli):
    pytest.importorskip("rdkit")
    dataset = gnnkit.generate("ogbg-molbace", source=archive_of(real_data, "bace"), n=32)
    (run,) = gnnkit.train("gine", dataset, epochs=1, settings={"model.width": 8})
    Path("new.smi").write_text("\n".join(dataset.read().graph["smiles"]))
    chances = []
    for source in ("new.smi", dataset.name):
        assert cli("predict", run.path, "--from", source, "--out", "out.csv").exit_code == 0
        rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
        chances.append([float(v) for row in rows for key, v in row.items() if "probability" in key])
    assert len(set(chances[0])) > 20
    assert chances[0] == pytest.approx(chances[1], abs=1e-6)


def test_any_other_archive_gives_numbers_classes_and_gaps():
    dataset = gnnkit.generate("ogb", source=write_folder("ppa", SMALL))
    assert (dataset.schema.metric, dataset.read().graph["y"].tolist()) == ("accuracy", [2, 0, -1, 1])
    assert [dataset.split()[part].tolist() for part in PARTS] == [[0, 3], [1], [2]]
    g = dataset.graph(1)
    assert edge_rows(g.src, g.dst, g.edge["x"][:, 1]) == [[0, 2, 2], [1, 2, 3], [2, 0, 2], [2, 1, 3]]
    g = gnnkit.generate("ogb", source="ppa", settings={"directed": True}).graph(1)
    assert edge_rows(g.src, g.dst, g.edge["x"][:, 1]) == [[1, 2, 3], [2, 0, 2]]
    assert gnnkit.generate("ogb", source="ppa", settings={"task": "regression"}).schema.metric == "rmse"


def test_a_set_outside_the_catalogue_is_fetched_by_name_and_has_ogbs_metric(monkeypatch):
    Path("mirror").mkdir()
    monkeypatch.setenv("GNNKIT_MIRROR", "mirror")
    with zipfile.ZipFile("mirror/pcba.zip", "w") as archive:
        for name, text in (SMALL | {"raw/graph-label.csv": "1,\n0,1\n,\n1.0,0\n"}).items():
            archive.writestr(f"pcba/{name}.gz", gzip.compress(text.encode()))
    dataset = gnnkit.generate("ogb", settings={"name": "ogbg-molpcba"})
    assert dataset.schema.metric == "average-precision"
    assert dataset.read().graph["y"].tolist() == [[1, -1], [0, 1], [-1, -1], [1, 0]]
    listed = Path(from_ogb("graphproppred").__file__).with_name("master.csv").read_text().splitlines()
    addresses = next(row for row in csv.DictReader(listed) if row[""] == "url")
    ours = ogb._ADDRESSES | {e.name: e.urls[0] for e in load_catalog().values() if e.name.startswith("ogbg-")}
    assert ours.items() < addresses.items()


@given(
    st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]), st.sampled_from(["", "\n", "\n\n\n"])
)
def test_the_way_of_saving_changes_nothing(ending, mark, last):
    def read(files):
        for name, text in files.items():
            Path("set", name).parent.mkdir(parents=True, exist_ok=True)
            Path("set", name).write_bytes(text.encode())
        with Archive([Path("set")], Limits()) as archive:
            found = read_files(archive, None)
        return str([found.labels, found.ends, found.features["edge"].values, found.split])

    assert read({k: mark + (v[:-1] + last).replace("\n", ending) for k, v in SMALL.items()}) == read(SMALL)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"raw/edge.csv": None, "raw/graph-label.csv": None}, "no raw/edge.csv.gz and no raw/graph-label"),
        ({"split/species/valid.csv": None}, "no split/species/valid.csv.gz"),
        ({"split/time/train.csv": "0\n"}, "species, time; choose one with --set split=NAME"),
        ({"split/species/test.csv": "2\n3\n"}, "test.csv, line 2: graph 3 is in the split already"),
        ({"split/species/test.csv": "4\n"}, "test.csv, line 1: there is no graph 4"),
        ({"raw/edge.csv": "0,1\n2,0\n1,2\n"}, "edge.csv: it has 3 rows, but num-edge-list.csv counts 4"),
        ({"raw/edge.csv": "0,1\n2,0\n1,2\n1,2\n"}, "edge.csv, line 4, column 2: there is no node 2"),
        ({"raw/edge-feat.csv": "1\n"}, "edge-feat.csv: it has 1 rows"),
        ({"raw/num-node-list.csv": "2\n3\n0\n2\n"}, "line 3: a count must be at least 1"),
        ({"raw/graph-label.csv": "1\n0\n"}, "graph-label.csv: it has 2 rows for 4 graphs"),
        ({"raw/graph-label.csv": "1\nget name\n1\n0\n"}, "line 2: a label must be a number"),
        ({"raw/graph-label.csv": "1\ninf\n1\n0\n"}, "line 2, column 1: inf is not a finite"),
        ({"raw/edge-feat.csv": "1\n1e39\n1\n0\n"}, "line 2, column 1: 1e+39 is too large"),
        ({"raw/graph-label.csv": "1\n0,1\n1\n0\n"}, "line 2: 2 values, where 1"),
        ({"mapping/mol.csv": "y,smiles\n1,C\n"}, "mol.csv: it lacks one SMILES for each of the 4"),
        ({"mapping/mol.csv": "y,smiles\n" + "1,C\n" * 4}, "no raw/node-feat.csv.gz of 9 columns"),
        (
            {"raw/node-feat.csv": "5,0,4,5,3,0,2,0,0\n" * 8, "raw/edge-feat.csv": "0,0,1\n0,6,0\n" * 2},
            "edge-feat.csv, line 2, column 2: 6 is no code for 'stereo'",
        ),
    ],
)
def test_a_damaged_archive_is_refused_with_its_place(cli, changes, cause):
    write_folder("set", {name: text for name, text in (SMALL | changes).items() if text})
    result = cli("generate", "ogb", "--from", "set")
    assert result.exit_code == 2
    assert cause in " ".join(result.stderr.split())


def test_another_sets_archive_or_half_of_one_is_refused(real_data, cli):
    Path("half.zip").write_bytes(archive_of(real_data, "esol").read_bytes()[:20_000])
    for source, cause in [(archive_of(real_data, "esol"), "902 / 113 / 113"), ("half.zip", "cut short")]:
        result = cli("generate", "ogbg-molhiv", "--from", source)
        assert result.exit_code == 2
        assert cause in " ".join(result.stderr.split())
