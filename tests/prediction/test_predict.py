import csv
import gzip
import io
import json
import shutil
import tracemalloc
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import gnnkit
from gnnkit.core.errors import InputError
from gnnkit.datasets.export.export import export
from gnnkit.datasets.user import molecules
from tests.datasets.user.samples import random_tables, small_molecules

SMALL = {"model.width": 8, "model.layers": 2}


def train(dataset, *, model="gcn", seeds=(1,), folder="runs", **settings):
    """The folder of the seeds."""
    runs = gnnkit.train(
        model,
        dataset,
        seeds=seeds,
        epochs=2,
        cpu=True,
        backend="torch",
        settings=SMALL | settings,
        runs_dir=folder,
    )
    return Path(runs[0].path).parent


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Two seeds on molecules. Their dataset is not in any test's data folder."""
    home = tmp_path_factory.mktemp("molecules")
    (home / "all.csv").write_text(small_molecules())
    dataset = gnnkit.generate("smiles", source=home / "all.csv", target="y", data_dir=home / "data")
    features = {"data.features": ["laplacian:2", "walk:3"]}
    return train(dataset, seeds=(1, 2), folder=home / "runs", **features), dataset, home / "all.csv"


def column(result, name="prediction"):
    return np.array([row[name] for row in result.rows])


def test_predictions_give_the_test_score_of_the_run(trained):
    folder, dataset, source = trained
    result = gnnkit.predict(folder / "seed-1", source)
    errors = (column(result) - column(result, "y").astype(float))[dataset.split().test]
    stored = json.loads((folder / "seed-1/result.json").read_text())["test"]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(stored, rel=1e-5)
    assert (np.abs(column(result) - 1015) < 100).all()


def test_an_ensemble_gives_the_mean_and_spread_of_its_seeds(trained):
    folder, _, source = trained
    single = [column(gnnkit.predict(folder / f"seed-{seed}", source)) for seed in (1, 2)]
    both = gnnkit.predict(folder, source)
    np.testing.assert_allclose(column(both), np.mean(single, axis=0))
    np.testing.assert_allclose(column(both, "spread"), np.std(single, axis=0, ddof=1))


@pytest.mark.parametrize("text", ["smiles\nCCO\nC1CC\n\nCCN\n\n", "smiles;id\nCCO;1\nC1CC;2\n;3\n;\nCCN;4\n"])
def test_a_bad_smiles_keeps_its_row(cli, trained, text):
    Path("new.csv").write_text(text)
    result = cli("predict", trained[0], "--from", "new.csv")
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [(row["smiles"], bool(row["prediction"]), bool(row["note"])) for row in rows] == [
        ("CCO", True, False),
        ("C1CC", False, True),
        ("", False, True),
        ("CCN", True, False),
    ]
    Path("new.csv").write_text("smiles\nCCN\n")
    assert float(rows[3]["prediction"]) == pytest.approx(
        column(gnnkit.predict(trained[0], "new.csv"))[0], abs=2e-3
    )
    assert result.exit_code == 0 and "no prediction for 2 of 4 rows" in result.stderr


def test_lines_that_get_no_row_are_reported(trained, caplog):
    Path("new.csv").write_text("smiles\nCCO\n\nCCN\n")
    assert gnnkit.predict(trained[0], "new.csv").count == 3 and "Passed over" not in caplog.text
    Path("new.csv").write_text("Batch 7\nsmiles,id\nCCO,1\n,\nCCN,3\n")
    assert gnnkit.predict(trained[0], "new.csv").count == 2
    assert "1 line above the header" in caplog.text and "1 blank row in new.csv" in caplog.text


def test_out_never_replaces_a_file_found_in_the_input_folder(trained):
    sheet = Path("batch/deep/new.csv")
    sheet.parent.mkdir(parents=True)
    sheet.write_text("smiles\nCCO\n")
    with pytest.raises(InputError, match="would replace the input"):
        gnnkit.predict(trained[0], "batch", sheet.absolute())
    assert sheet.read_text() == "smiles\nCCO\n"


def test_an_unseen_type_gets_a_prediction_and_a_flag(trained):
    Path("new.csv").write_text("smiles\nC[Se]C\n[Og]\n")
    result = gnnkit.predict(trained[0], "new.csv")
    assert np.isfinite(column(result)).all() and result.flagged == 2
    assert "element 'Se'" in result.rows[0]["note"] and "element 'Og'" in result.rows[1]["note"]


def test_the_runs_own_vocabulary_is_used(trained, monkeypatch):
    before = column(gnnkit.predict(trained[0], trained[2]))
    reversed_names = tuple(names[::-1] for names in molecules.ATOMS.vocabulary)
    monkeypatch.setattr(
        molecules,
        "ATOMS",
        molecules._field("node", dict(zip(molecules.ATOMS.columns, reversed_names, strict=True))),
    )
    renumbered = gnnkit.generate("smiles", source=trained[2], target="y")
    assert renumbered.content_id != trained[1].content_id
    for source in (trained[2], "smiles"):
        np.testing.assert_array_equal(column(gnnkit.predict(trained[0], source)), before)


def test_exported_graphs_get_the_predictions_of_their_smiles(trained):
    folder, dataset, source = trained
    expected = column(gnnkit.predict(folder, source))
    export(dataset, "pyg", "described.pt")
    shutil.copy("described.pt", "bare.pt")
    for graphs in ("described.pt", "bare.pt", dataset.path):
        np.testing.assert_array_equal(column(gnnkit.predict(folder, graphs)), expected)


def test_a_run_on_zinc_takes_smiles(real_data):
    dataset = gnnkit.generate("zinc", source=real_data / "zinc/ZINC12k.zip", n=50)
    folder = train(dataset)  # it does not read the bond types, whose Kekule form a SMILES leaves open
    with gzip.open(real_data / "zinc/train.csv.gz", "rt") as file:
        Path("new.csv").write_text("".join(islice(file, 51)))
    official = column(gnnkit.predict(folder, "zinc"))[:50]
    np.testing.assert_allclose(column(gnnkit.predict(folder, "new.csv")), official, atol=1e-4)


def test_text_stays_text(cli, trained):
    Path("new.csv").write_text('note,smiles,y\n=1+1,C,-2.5\n"a,""b""",CC,@x\n')
    assert cli("predict", trained[0] / "seed-1", "--from", "new.csv", "--out", "out.csv").exit_code == 0
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    assert header == ["input_note", "smiles", "y", "prediction", "note"]
    assert [row[:3] for row in rows] == [["'=1+1", "C", "-2.5"], ['a,"b"', "CC", "'@x"]]


def test_refusals(trained):
    folder, _, source = trained
    Path("bare.g6").write_text("Bw\n")
    for arguments, options, message in [
        ((source, source), {}, "would replace the input"),
        (("missing.csv",), {}, "no such file"),
        (("bare.g6",), {}, "bare.g6: the run needs the node input 'x'"),
        ((source,), {"model": "mine.py:Mine"}, "--model has no effect"),
        ((source,), {"settings": {"directed": False}}, "directed has no effect"),
    ]:
        with pytest.raises(InputError, match=message):
            gnnkit.predict(folder, *arguments, **options)
    with pytest.raises(InputError, match="seeds of one model"):
        gnnkit.predict([folder, train(trained[1], model="mlp")], source)


def test_memory_does_not_grow_with_the_file(trained):
    def peak(rows):
        Path("new.csv").write_text("smiles,text\n" + f"C,{'x' * 2000}\n" * rows)
        tracemalloc.start()
        gnnkit.predict(trained[0] / "seed-1", "new.csv", "out.csv")
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)
    assert peak(1800) < 1.5 * peak(600)


def tables_dataset(target):
    folder = random_tables("tables", 3, graphs=20)
    others = [name for name in ("of_node", "of_edge", "of_graph") if name != target]
    return gnnkit.generate(
        "tables", source=folder, target=target, settings={"directed": False, "ignore": others}
    )


@pytest.mark.parametrize("level", ["node", "graph"])
def test_tables_keep_their_rows_and_give_the_test_score(level):
    dataset = tables_dataset(f"of_{level}")
    folder = train(dataset, **{"data.row_normalise": True, "data.inputs": ["x"]})
    result = gnnkit.predict(folder, "tables")
    given = list(csv.DictReader(Path(f"tables/{level}s.csv").read_text().splitlines()))
    assert [{key: row[key] for key in given[0]} for row in result.rows] == given
    tested = np.isin(column(result, "graph_id"), dataset.read(dataset.split().test).graph["id"])
    errors = (column(result) - column(result, f"of_{level}").astype(float))[tested]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(gnnkit.evaluate(folder)[0].value, rel=1e-5)


def test_each_edge_row_gets_its_own_edges_class():
    dataset = tables_dataset("of_edge")
    folder = train(dataset)
    by_edge = {}
    for row in gnnkit.predict(folder, "tables@" + dataset.content_id).rows:
        graph = dataset.graph(int(row["graph"]))
        ends = graph.node["id"][[int(row["src"]), int(row["dst"])]]
        by_edge[graph.graph["id"].item(), *ends] = row["probability_of_yes"]
    for row in gnnkit.predict(folder, "tables").rows:
        assert row["probability_of_yes"] == pytest.approx(
            by_edge[row["graph_id"], row["src_id"], row["dst_id"]]
        )
        assert row["prediction"] == ("yes" if row["probability_of_yes"] > 0.5 else "no")


def test_a_bad_row_fails_its_graph_alone():
    folder = train(tables_dataset("of_graph"))
    with Path("tables/edges.csv").open("a") as edges, Path("tables/nodes.csv").open("a") as nodes:
        edges.write("\ng1,n0,gone,1,no")
        nodes.write("\ng2,new,0.5,strange,1")
    result = gnnkit.predict(folder, "tables")
    assert (result.count, result.failed, result.flagged) == (20, 1, 1)
    assert result.rows[1]["prediction"] is None and "has no node 'gone'" in result.rows[1]["note"]
    assert result.rows[2]["note"] == "not seen in training: node kind 'strange'"


def test_a_plug_in_is_named_again(cli, trained):
    Path("mine.py").write_text(
        "import torch\nfrom gnnkit import Layer\n\nclass Mine(Layer):\n"
        "    def __init__(self, ctx):\n        super().__init__()\n"
        "        self.map = torch.nn.Linear(ctx.d_in, ctx.d_out)\n\n"
        "    def forward(self, g, h, e):\n        return self.map(h), e\n"
    )
    command = ["predict", train(trained[1], model="mine.py:Mine"), "--from", trained[2], "--json"]
    refused = cli(*command)
    assert refused.exit_code == 2 and "--model" in refused.stderr
    assert len(json.loads(cli(*command, "--model", "mine.py:Mine").stdout)["rows"]) == 30
