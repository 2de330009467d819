import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import mahalanobis

import gnnkit
from gnnkit.diagnostics.wl import paired_test
from gnnkit.diagnostics.wl.paired_test import THRESHOLD, Comparison, statistic
from gnnkit.diagnostics.wl.wl import wl

FILES = ["basic", "regular", "str", "extension", "cfi", "4vtx", "dr"]
SMALL = {"model.width": 8}
# Equal to 1-WL; then two graphs that it parts; then one graph twice.
HOUSES = [
    nx.ladder_graph(3),
    nx.barbell_graph(3, 0),
    nx.path_graph(6),
    nx.star_graph(5),
    *[nx.house_graph()] * 2,
]
TEXTS = [nx.to_graph6_bytes(each, header=False).strip() for each in HOUSES]


def write_raw(**replaced):
    Path("raw").mkdir()
    for name in FILES:
        if (texts := replaced.get(name, np.array(TEXTS[:2]))) is not None:
            np.save(f"raw/{name}.npy", texts)
    return "raw"


@pytest.fixture
def pairs():
    Path("pairs.g6").write_bytes(b"\n".join(TEXTS))
    return "pairs.g6"


def test_brec_has_the_published_pairs_and_1wl_parts_none(real_data):
    dataset = gnnkit.generate("brec", source=real_data / "brec/brec_raw.zip")
    assert dataset.standard and "MIT" in dataset.manifest.provenance.terms
    assert (dataset.node_counts.min(), dataset.node_counts.max()) == (7, 198)
    found = wl("brec")
    assert [family.pairs for family in found.families.values()] == [60, 50, 50, 100, 100, 20, 20]
    assert (found.pairs, found.separated_pairs) == (400, 0)


@given(st.integers(0, 1000))
def test_the_statistic_is_the_squared_mahalanobis_distance_of_the_mean(seed):
    random = np.random.default_rng(seed)
    rows = (random.normal(size=(32, 16)) + random.normal(size=16)).astype(np.float32)
    distance = mahalanobis(rows.mean(0), np.zeros(16), np.linalg.inv(np.cov(rows.T)))
    assert statistic(rows) == pytest.approx(distance**2, rel=1e-4)
    rows[:, 8:] = rows[:, :8] * 3  # of rank 8, but for rounding
    given = torch.tensor(rows)
    expected = given.mean(0) @ torch.linalg.pinv(torch.cov(given.T)) @ given.mean(0)
    assert statistic(rows) == pytest.approx(float(expected), rel=1e-3)


def test_the_threshold_is_hotellings_and_a_pair_must_differ_from_its_control():
    assert pytest.approx(31 * 16 / 16 * stats.f.ppf(0.95, 16, 16), abs=0.01) == THRESHOLD
    found = [Comparison(*each) for each in [(73, 1), (72, 1), (80, 80), (500, 80)]]
    assert [each.separates for each in found] == [True, False, False, True]
    assert [each.is_reliable for each in found] == [True, True, False, False]


def test_gin_parts_what_1wl_does_and_with_walks_more(cli, pairs):
    assert wl(pairs, pairs=True).separated == [1]
    assert wl(pairs, pairs=True, model="gin", settings=SMALL, untrained=True).separated == [1]
    assert wl(pairs, pairs=True, model="gin", settings=SMALL).separated == [1]
    settings = ["--set", "model.width=8", "--set", "data.features=walk:4"]
    shown = json.loads(cli("wl", pairs, "--pairs", "--model", "gin", *settings, "--json").stdout)
    assert (shown["separated"], shown["undistinguished_pairs"], shown["reliability_failures"]) == (
        [0, 1],
        1,
        0,
    )


def test_training_turns_the_outputs_apart(pairs, monkeypatch):
    cosines, train = [], paired_test._train

    def watched(network, batches):
        for step in (train, lambda *_: None):
            cosines.append(torch.cosine_similarity(*paired_test._sides(network, batches[0])).mean().item())
            step(network, batches)

    monkeypatch.setattr(paired_test, "_train", watched)
    Path(pairs).write_bytes(b"\n".join(TEXTS[2:4]))
    wl(pairs, pairs=True, model="gin")
    assert cosines[1] < min(0.2, cosines[0])


def test_a_model_that_reads_its_place_in_the_batch_fails_the_control(pairs, caplog):
    Path("cheat.py").write_text(
        "import torch\nimport gnnkit\n\n\nclass Cheat(gnnkit.Model):\n"
        "    def __init__(self, ctx):\n        super().__init__()\n"
        "        self.row = torch.nn.Parameter(torch.ones(16))\n\n"
        "    def forward(self, g):\n        sign = (-1) ** torch.arange(g.num_graphs)[:, None]\n"
        "        return sign * self.row + 0.01 * torch.randn(g.num_graphs, 16)\n"
    )
    assert wl(pairs, pairs=True, model="cheat.py:Cheat", settings=SMALL).unreliable == [0, 1, 2]
    assert "voids the count" in caplog.text


def test_families_keep_their_pairs_numbers(cli):
    gnnkit.generate("brec", source=write_raw(cfi=np.array(TEXTS[:4]).astype(str).reshape(2, 2)))
    found = wl("brec", families=["CFI", "basic"])
    assert (found.pairs, found.separated, list(found.families)) == (3, [5], ["basic", "cfi"])
    assert "1 of 8" in cli("wl", "brec").stdout


@pytest.mark.parametrize(
    ("replaced", "message"),
    [
        ({"dr": None}, "it has no dr.npy"),
        ({"cfi": np.array(TEXTS[:3])}, "cfi.npy: the file is not in the official layout: it holds 3 values"),
        ({"cfi": np.zeros(4)}, "4 values of float64, not pairs of graph6 strings"),
        ({"cfi": np.array(TEXTS[:2], object)}, "cfi.npy: the file is not in the official layout"),
        ({"str": np.array([TEXTS[0], TEXTS[1][:-1]])}, "str.npy: graph 1: the line is too long or too short"),
    ],
)
def test_a_damaged_archive_is_named(cli, replaced, message):
    result = cli("generate", "brec", "--from", write_raw(**replaced))
    assert result.exit_code == 2
    assert message in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("graphs", "arguments", "message"),
    [
        (3, ["--pairs"], "needs an even number of graphs"),
        (2, ["--family", "cfi"], "has no families"),
        (2, ["--untrained"], "goes with --model"),
        (2, ["--pairs", "--model", "gin", "--set", "optim.lr=0.1"], "paired test fixes the training"),
    ],
)
def test_what_cannot_be_paired_is_refused(cli, graphs, arguments, message):
    Path("some.g6").write_bytes(b"\n".join(TEXTS[:graphs]))
    result = cli("wl", "some.g6", *arguments)
    assert result.exit_code == 2
    assert message in " ".join(result.stderr.split())
