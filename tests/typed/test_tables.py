import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import gnnkit
from gnnkit.batching.parts import Parts
from gnnkit.core.errors import InputError
from gnnkit.experiment.plan import plan_runs
from tests.models.toys import CPU
from tests.typed.small import AGE, PART, YEAR_AND_PAGES, from_tables, write_tables

SMALL = {"model.width": 8}


def edited(old, new, name="nodes.csv"):
    path = write_tables() / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path.parent


def test_a_types_inputs_are_the_columns_that_it_fills():
    dataset = from_tables()
    assert {f.key: (f.columns, f.of_type) for f in dataset.schema.fields if f.role != "extra"} == {
        "node.type": (("kind",), None),
        "node.author.x": (("size",), 0),
        "node.paper.x": (("size", "year"), 1),
        "node.venue.x": (("city",), 2),
        "node.y": (("area",), 0),
        "edge.type": (("relation",), None),
    }
    node = dataset.graph(0).node
    assert np.array_equal(node["author.x"], np.pad(AGE, ((0, 43), (0, 0))))
    assert node["venue.x"].tolist() == [0] * 70 + [1, 0, 2]
    assert sum("Left out column 'title'" in each for each in dataset.manifest.changes) == 1


@pytest.mark.parametrize("settings", [{}, {"data.inputs": "author.x,paper.x"}])
def test_each_type_is_standardised_by_itself_and_the_labelled_one_by_its_training_nodes(settings, caplog):
    dataset = from_tables()
    parts = Parts(dataset, plan_runs("gcn", dataset, settings=settings)[0], CPU)
    node = next(parts.for_scoring("test").epoch()).graph.node
    trained, papers = AGE[PART == 0], YEAR_AND_PAGES[:, ::-1]
    ages, papers = (AGE - trained.mean()) / trained.std(), (papers - papers.mean(0)) / papers.std(0)
    assert node["author.x"].numpy() == pytest.approx(np.pad(ages, ((0, 43), (0, 0))), abs=1e-4)
    assert node["paper.x"].numpy() == pytest.approx(np.pad(papers, ((30, 3), (0, 0))), abs=1e-4)
    assert ("type" in node) == (not settings)
    assert "far outside" not in caplog.text


def test_predict_and_eval_read_the_same_tables_in_any_order():
    (run,) = gnnkit.train("rgcn", from_tables(), epochs=3, settings=SMALL)
    gnnkit.predict(run, "lit", out="stored.csv")
    header, *lines = Path("tables/nodes.csv").read_text().splitlines()
    Path("tables/nodes.csv").write_text("\n".join([header, *reversed(lines)]))
    gnnkit.predict(run, "tables", out="files.csv")
    stored, files = (
        list(csv.DictReader(Path(n).read_text().splitlines())) for n in ("stored.csv", "files.csv")
    )
    assert [row["id"] for row in files] == [f"author{k}" for k in reversed(range(30))]
    assert {row["note"] for row in files} == {""}
    assert [float(row["probability"]) for row in reversed(files)] == pytest.approx(
        [float(row["probability"]) for row in stored], abs=1e-5
    )
    assert gnnkit.evaluate(run, source="tables", split="test")[0].value == pytest.approx(run.result.test)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (("paper3,paper", "paper3,"), {}, "nodes.csv, line 35, column 'kind': the node has no type"),
        (("paper3,paper", "author3,paper"), {}, "line 35.*listed twice; ids must differ between types too"),
        (("id,", "id,"), {"node_type": "sort"}, "nodes.csv, line 1: there is no column 'sort'"),
        (("id,", "id,"), {"node_type": "area"}, "cannot be node_type"),
        (
            ("id,", "id,"),
            {"node_type": "title", "ignore": "kind"},
            "line 2, column 'title': the node has no type",
        ),
    ],
)
def test_a_bad_type_is_named_with_its_place(change, settings, message):
    with pytest.raises(InputError, match=message):
        from_tables(edited(*change), **settings)


def test_a_held_out_link_leaves_in_every_type_of_edge():
    dataset = from_tables(task="link", ignore="area,split")
    graph = dataset.graph(0)
    kept = {frozenset(pair) for pair in zip(graph.src.tolist(), graph.dst.tolist(), strict=True)}
    assert kept == {frozenset(pair) for pair in dataset.split().train.tolist()}
    (run,) = gnnkit.train("simple-hgn", dataset, epochs=1, settings=SMALL | {"model.node_embeddings": True})
    assert gnnkit.evaluate(run)[0].value == pytest.approx(run.result.test)


def test_the_stored_sample_opens_and_scores_as_it_did():
    shutil.copytree(Path(__file__).parents[1] / "samples/typed-v3", ".", dirs_exist_ok=True)
    dataset = gnnkit.load_dataset("lit")
    dataset.verify()
    assert dataset.manifest.format_version == 3
    assert from_tables().content_id == dataset.content_id
    scores = gnnkit.evaluate("runs")
    assert len(scores) == 2
    for scored in scores:
        assert scored.value == pytest.approx(json.loads((scored.path / "result.json").read_text())["test"])
