import json
import re
import shutil
import signal
from pathlib import Path

import networkx as nx
import pytest
import torch

import gnnkit
from gnnkit.core.errors import InputError, Stopped
from gnnkit.training.engines.eager import EagerEngine
from tests.links.small import GRAPH, edges_of, linked, pairs, write_tables
from tests.models import toys

SMALL = {"model.width": 16}


@pytest.mark.parametrize(("model", "negatives"), [("ncn", "random"), ("pna", "hard")])
def test_changing_only_the_test_links_changes_no_weight(model, negatives):
    known = [(a, b, "val" if k % 6 == 0 else "train") for k, (a, b) in enumerate(GRAPH.edges)]
    others, results = list(nx.non_edges(GRAPH)), []
    settings = {"model.width": 20, "data.features": ["degree", "walk:3"]}
    for name, test in {"few": others[:10], "many": others[10::2]}.items():
        dataset = linked(name, known + [(a, b, "test") for a, b in test], negatives=negatives)
        assert pairs(dataset.split().test) == pairs(test)
        (run,) = gnnkit.train(model, dataset, epochs=3, settings=settings)
        results.append((run.result.weights_id, [(e.train_loss, e.val_loss, e.val) for e in run.history]))
    assert results[0] == results[1]


@pytest.mark.parametrize("settings", [{}, {"edge_type": "kind"}])
def test_the_values_on_test_links_change_no_weight(settings):
    known = [(a, b, "val" if k % 6 == 0 else "train") for k, (a, b) in enumerate(GRAPH.edges)]
    rows, weights = known + [(a, b, "test") for a, b in list(nx.non_edges(GRAPH))[:10]], []
    for kind, size in (("x", 1), ("new", 1000)):
        path = write_tables(rows=rows, with_split=True) / "edges.csv"
        header, *lines = path.read_text().splitlines()
        lines = [
            re.sub(",[xy],test", f",{kind},test", line) + f",{size if line.endswith('test') else k % 5}"
            for k, line in enumerate(lines)
        ]
        path.write_text("\n".join([f"{header},size", *lines]))
        dataset = gnnkit.generate("tables", source=path.parent, settings=settings | {"task": "link"})
        weights += [
            gnnkit.train(m, dataset, epochs=1, settings=SMALL)[0].result.weights_id
            for m in ("rgcn", "gatedgcn-e")
        ]
    assert weights[:2] == weights[2:]


@pytest.mark.parametrize("hidden", [True, False])
def test_an_epoch_takes_each_link_once_and_hides_it_from_its_own_step(hidden):
    dataset = linked()
    settings = {"train.batch_size": 40, "train.negatives": 2, "train.hide_links": hidden}
    source, train, taken = toys.built("gcn", dataset, settings).train, pairs(dataset.split().train), []
    for batch in source.epoch(1):
        g, is_link = batch.graph, batch.targets["link"][:, 0] == 1
        links, negatives = pairs(g.pairs[is_link].numpy()), g.pairs[~is_link].numpy()
        assert len(links) <= 40 and len(negatives) == 2 * len(links)
        assert pairs(negatives).isdisjoint(train)
        assert edges_of(g) == (train - links if hidden else train)
        assert torch.equal(g.edge["x"], (g.src + g.dst) % 2)
        taken += links
    assert sorted(taken) == sorted(train)
    assert not torch.equal(next(source.epoch(1)).graph.pairs, next(source.epoch(2)).graph.pairs)


def test_a_run_stopped_within_an_epoch_resumes_to_the_same_weights(monkeypatch):
    dataset, steps, step = linked(), iter(range(100)), EagerEngine.step
    (whole,) = gnnkit.train("ncn", dataset, epochs=3, settings=SMALL, runs_dir="whole")

    def interrupted(engine, batch):
        if next(steps) == 4:
            signal.raise_signal(signal.SIGINT)
        return step(engine, batch)

    monkeypatch.setattr(EagerEngine, "step", interrupted)
    with pytest.raises(Stopped):
        gnnkit.train("ncn", dataset, epochs=3, settings=SMALL)
    (resumed,) = gnnkit.train("ncn", dataset, epochs=3, settings=SMALL)
    assert next(steps) == 9
    assert resumed.result.weights_id == whole.result.weights_id


def test_eval_repeats_the_score_in_batches_of_any_size_and_adds_the_other_metrics(monkeypatch):
    dataset = linked(negatives="hard", negatives_per_link=20)
    (run,) = gnnkit.train("gcn", dataset, epochs=2, settings=SMALL)
    monkeypatch.setattr("gnnkit.batching.links.pairs_at_once", lambda graph: 50)
    (scored,) = gnnkit.evaluate(run)
    assert scored.value == scored.details["mrr"] == pytest.approx(run.result.test)
    assert list(scored.details) == [
        "mrr",
        *(f"hits@{k}" for k in (1, 3, 10, 20)),
        "roc-auc",
        "average-precision",
    ]
    with pytest.raises(InputError, match="no stored negatives"):
        gnnkit.evaluate(run, split="train")


def test_eval_on_other_data_minds_the_links_that_were_trained_on(caplog):
    (run,) = gnnkit.train("adamic-adar", linked())
    (hard,) = gnnkit.evaluate(run, dataset=linked("hard", negatives="hard"))
    assert hard.value == gnnkit.train("adamic-adar", "hard")[0].result.test != run.result.test
    assert "was trained on" not in caplog.text
    gnnkit.evaluate(run, dataset=linked("resplit", seed=1))
    assert "links in the test split of resplit" in caplog.text
    with pytest.raises(InputError, match="only one of this run and toy is of links"):
        gnnkit.evaluate(run, dataset=toys.toy())


def test_a_study_is_swept_and_reported(cli):
    linked(metric="hits@3")
    Path("study.toml").write_text(
        'datasets = ["net"]\n[[parts]]\nmodels = ["adamic-adar"]\n'
        '[[parts]]\nmodels = ["gae"]\nset."train.epochs" = 2\n'
    )
    swept = cli("sweep", "study.toml", "--quick", "--jobs", 1)
    assert swept.exit_code == 0, swept.stderr
    shown = cli("report", "runs").stdout
    assert "hits@3" in shown and "adamic-adar" in shown and "gae" in shown


def test_the_stored_sample_opens_and_scores_as_it_did():
    shutil.copytree(Path(__file__).parents[1] / "samples/links-v3", ".", dirs_exist_ok=True)
    dataset = gnnkit.load_dataset("net")
    dataset.verify()
    assert dataset.manifest.format_version == 3
    assert linked("again").content_id == dataset.content_id
    for scored in gnnkit.evaluate("runs"):
        assert scored.value == pytest.approx(json.loads((scored.path / "result.json").read_text())["test"])
