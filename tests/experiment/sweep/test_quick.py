"""`sweep --quick`, on generated data."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest

import gnnkit
from gnnkit.core.errors import InputError
from gnnkit.data.store import DatasetNotFound
from gnnkit.datasets.generation.quick import quick_form
from gnnkit.experiment.sweep.study import read_study
from tests.datasets.user.samples import write_tables
from tests.molecules import molecules


def study(text):
    Path("study.toml").write_text(text)
    return "study.toml"


def quick(dataset):
    return quick_form(dataset.name, dataset, None, None, making=True)


@pytest.mark.parametrize("name", ["extrapolation", "cluster"])
def test_a_shipped_study_runs_and_leaves_its_datasets_name_free(name, cli):
    parts = read_study(name).parts
    assert {run.path for run in gnnkit.sweep(name, quick=True, status=True).runs} == {None}
    done = cli("sweep", name, "--quick", "--jobs", 1, "--cpu", "--json")
    assert done.exit_code == 0, done.stderr
    states = [run["state"] for run in json.loads(done.stdout)["runs"]]
    assert states == ["trained"] * sum(len(part.models) for part in parts)
    assert {run.state for run in gnnkit.sweep(name, quick=True, status=True).runs} == {"done"}
    assert {(row.quick, row.epochs, row.n) for row in gnnkit.report().rows} == {(True, 2, 1)}
    with pytest.raises(DatasetNotFound):
        gnnkit.load_dataset(parts[0].datasets[0])


def test_quick_runs_never_join_others_even_on_the_same_graphs_and_settings():
    whole = molecules()
    name = study('datasets = ["molecules"]\nmodels = ["mlp"]\nseeds = [41, 95]\nset."train.epochs" = 2')
    gnnkit.sweep(name, quick=True, jobs=1)
    gnnkit.sweep(name, jobs=1)
    assert gnnkit.load_dataset("molecules").content_id == whole.content_id
    assert len(gnnkit.load_dataset("molecules-quick")) == len(whole)
    made = gnnkit.report()
    assert [[(row.quick, row.n) for row in table.rows] for table in made.tables] == [
        [(False, 2)],
        [(True, 1)],
    ]
    for format in ("table", "json", "csv", "markdown", "latex"):
        assert "not comparable" in made.render(format)


def test_the_sample_keeps_each_graph_in_its_part_and_gets_no_published_score():
    whole = molecules(train=200, test_shift=100)
    whole.manifest = msgspec.structs.replace(whole.manifest, standard=True)
    sample = quick(whole)
    split, targets = sample.split(), sample.read().graph["y"]
    assert [len(split.train), len(split.val), len(split.test), sample.standard] == [64, 8, 8, False]
    assert np.flatnonzero(targets >= 100).tolist() == split.test.tolist()
    assert quick(whole).path == sample.path == quick(sample).path


def test_one_graph_stays_whole_under_another_id():
    nodes = "node_id,mass,y\n" + "".join(f"n{k},{k}.5,{k % 3}\n" for k in range(20))
    folder = write_tables(nodes=nodes, edges="src_id,dst_id\nn3,n1\n", graphs=None)
    whole = gnnkit.generate("tables", source=folder, target="y")
    sample = quick(whole)
    assert sample.split().test.tolist() == whole.split().test.tolist()
    assert sample.content_id != whole.content_id


def test_a_dataset_of_the_users_is_not_replaced():
    own = molecules("molecules-quick", seed=1)
    with pytest.raises(InputError, match="needs the name molecules-quick"):
        quick(molecules())
    assert gnnkit.load_dataset("molecules-quick").content_id == own.content_id


def test_every_protocol_has_a_quick_form_whose_records_give_the_same_report():
    name = study("""
        datasets = ["csl"]
        models = ["mlp"]
        [[parts]]
        set."model.width" = 4
        protocol = "nested"
        grid = { "optim.lr" = [0.1, 0.01, 0.001], "train.batch_size" = [32, 64] }
        [[parts]]
        protocol = "best-averaged-epoch"
        set."train.batches_per_epoch" = 2
        [[parts]]
        models = ["wl-kernel"]
    """)
    swept = gnnkit.sweep(name, quick=True, jobs=1)
    folds, candidates, finals = 3, 2, 3
    assert (len(swept.runs), swept.failures) == (folds * (candidates + finals + 1 + 1), [])
    of_runs = gnnkit.report(save_records="results")
    assert len(list(Path("results").rglob("*.record.json"))) == folds * (finals + 1 + 1)
    assert gnnkit.report("results").render("csv") == of_runs.render("csv")
