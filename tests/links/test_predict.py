import csv
import io
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import gnnkit
from gnnkit.core.errors import InputError
from tests.links.small import GRAPH, linked, training_graph
from tests.molecules import molecules


def rows_of(result):
    assert result.exit_code == 0, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.mark.parametrize("header", ["src_id,dst_id,why\n", "\ufeffSource,Target,why\r\n", ""])
def test_given_pairs_keep_their_rows(cli, header):
    dataset = linked()
    (run,) = gnnkit.train("adamic-adar", dataset)
    a, b = dataset.split().test[0]
    Path("pairs.csv").write_text(f"{header}n{b},n{a},=1\nn1,nobody,x\nn3,n3,y\n n2 ,n40,z\n", "utf-8")
    held_out, unknown, loop, new = rows_of(cli("predict", run.path, "--from", "pairs.csv"))
    expected = nx.adamic_adar_index(training_graph(dataset), [(a, b), (2, 40)])
    assert [float(row["score"]) for row in (held_out, new)] == pytest.approx([s for *_, s in expected])
    assert (held_out["known"], new["known"], list(held_out.values())[2]) == ("test", "", "'=1")
    assert (unknown["score"], unknown["note"]) == ("", "net has no node 'nobody'")
    assert loop["note"] == "a link joins two different nodes"


def test_redirected_rows_are_utf_8_whatever_the_locale(monkeypatch):
    (run,) = gnnkit.train("adamic-adar", linked())
    Path("pairs.csv").write_text("source,target,place\nn1,n2,東京\n", "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")  # as a pipe has on Windows
    command = [sys.executable, "-m", "gnnkit", "predict", run.path, "--from", "pairs.csv"]
    assert "n1,n2,東京," in subprocess.run(command, capture_output=True, check=True).stdout.decode()


def test_the_graphs_own_names_tell_a_first_pair_from_a_header():
    nx.write_edgelist(nx.les_miserables_graph(), "friends.txt", data=False)
    settings = {"task": "link", "header": False}
    dataset = gnnkit.generate("tables", edges="friends.txt", settings=settings)
    assert not any("target" in change for change in dataset.manifest.changes)
    (run,) = gnnkit.train("common-neighbours", dataset)
    assert run.result.positive is None
    for header in ("", "who whom\n"):
        Path("pairs.txt").write_text(f"{header}Valjean Napoleon\nMarius Myriel\n")
        result = gnnkit.predict(run, "pairs.txt")
        assert (result.count, result.failed) == (2, 0)


def test_best_candidates_are_the_highest_scores_among_new_pairs(cli, monkeypatch):
    dataset = linked()
    (run,) = gnnkit.train("resource-allocation", dataset)
    monkeypatch.setattr("gnnkit.prediction.link_scores.pairs_at_once", lambda graph: 250)
    every, graph = rows_of(cli("predict", run.path, "--top", 3)), training_graph(dataset)
    assert len(every) == 3 * len(GRAPH)
    for node in GRAPH:
        index = nx.resource_allocation_index(graph, [(node, v) for v in nx.non_neighbors(GRAPH, node)])
        scores, own = {f"n{v}": score for _, v, score in index}, every[3 * node : 3 * node + 3]
        assert [(row["src_id"], row["rank"]) for row in own] == [(f"n{node}", rank) for rank in "123"]
        assert [float(row["score"]) for row in own] == pytest.approx(sorted(scores.values())[:-4:-1])
        assert [float(row["score"]) for row in own] == pytest.approx([scores[row["dst_id"]] for row in own])
    assert rows_of(cli("predict", run.path, "--candidates-for", "n7"))[:3] == every[21:24]
    assert gnnkit.predict(run, candidates_for="n7", top=99).count == len(list(nx.non_neighbors(GRAPH, 7)))


def test_a_splits_rows_give_the_runs_score_and_seeds_are_averaged():
    dataset = linked(metric="roc-auc")
    runs = gnnkit.train("ncn", dataset, seeds=[0, 1], epochs=2, settings={"model.width": 8})
    by_run = [gnnkit.predict(run, dataset, split="test", with_targets=True).rows for run in runs]
    scores = np.array([[row["score"] for row in rows] for rows in by_run])
    assert roc_auc_score([int(row["target"]) for row in by_run[0]], scores[0]) == pytest.approx(
        runs[0].result.test
    )
    together = gnnkit.predict(runs, dataset, split="test").rows
    assert [row["score"] for row in together] == pytest.approx(scores.mean(0))
    assert [row["spread"] for row in together] == pytest.approx(scores.std(0, ddof=1))


def test_what_cannot_be_asked_is_explained():
    (run,) = gnnkit.train("common-neighbours", linked())
    for options, message in [
        ({}, "give one of --from PAIRS.csv"),
        ({"source": "tables/edges.csv", "top": 3}, "give one of"),
        ({"candidates_for": ["n99"]}, "net has no node 'n99'"),
        ({"top": 0}, "at least 1"),
        ({"top": 1, "interval": 0.9}, "--interval does not go with a run on links"),
        ({"source": "tables/edges.csv", "out": "tables/edges.csv"}, "would replace the input"),
    ]:
        with pytest.raises(InputError, match=message):
            gnnkit.predict(run, **options)
    (other,) = gnnkit.train("mlp", molecules(), epochs=1, settings={"model.width": 4})
    with pytest.raises(InputError, match="are for a run on links"):
        gnnkit.predict(other, top=3)
