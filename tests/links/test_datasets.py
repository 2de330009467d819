import itertools
import json
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gnnkit
from gnnkit.core.errors import InputError
from gnnkit.data.links import NonLinks, link_keys, links_of
from gnnkit.data.records import PARTS
from gnnkit.datasets.links.hard_negatives import Likeness
from tests.links.small import GRAPH, edges_of, linked, pairs, training_graph, write_tables

LINKS = pairs(list(GRAPH.edges))


@given(st.integers(0, 2**31 - 2), st.integers(0, 2**31 - 2))
def test_a_key_names_its_link(one, other):
    for pair in ([one, other], [0, other], [other + 1, other]):
        key = link_keys(np.array([pair]))
        assert key == -1 if pair[0] == pair[1] else links_of(key).tolist() == [sorted(pair)]


@given(st.integers(2, 8), st.data())
def test_non_links_are_exactly_the_other_pairs(nodes, data):
    every = list(itertools.combinations(range(nodes), 2))
    taken = data.draw(st.sets(st.sampled_from(every), min_size=1))
    free = NonLinks(nodes, np.array(list(taken)))
    assert pairs(free.draw(np.random.default_rng(0), free.count, distinct=True)) == set(every) - taken


@pytest.mark.parametrize("directed", [True, False])
def test_held_out_links_leave_the_graph_with_their_reverses_and_repeats(directed):
    rows = [(a, b, "") for a, b in GRAPH.edges]
    rows += [(b, a, "") for a, b, _ in rows[::2]] + rows[::3] + [(5, 5, "")]
    settings = {"task": "link", "directed": directed, "link_split": "70,10,20"}
    dataset = gnnkit.generate("tables", source=write_tables(rows=rows), settings=settings)
    split, graph = dataset.split(), dataset.graph(0)
    train, val, test = (pairs(split[part]) for part in PARTS)
    assert dataset.name == "tables-link"
    assert train | val | test == LINKS
    assert (len(val), len(test), len(train) + len(val) + len(test)) == (
        len(LINKS) // 10,
        len(LINKS) // 5,
        len(LINKS),
    )
    assert edges_of(graph) == train | {(5, 5)}
    assert graph.edge["x"].tolist() == ((graph.src + graph.dst) % 2).tolist()
    assert len(pairs(split.negatives["test"])) == len(test)
    assert pairs(split.negatives["test"]).isdisjoint(LINKS)
    assert pairs(split.negatives["val"]).isdisjoint(train | val)
    assert not any("graphs are split" in change for change in dataset.manifest.changes)
    dataset.verify()


def test_the_seed_and_the_negatives_are_in_the_content_id():
    forms = [{}, {"seed": 1}, {"negatives_per_link": 2}, {"negatives": "hard"}]
    assert len({linked(**form).content_id for form in forms}) == len(forms)
    assert linked().content_id == linked("again", link_split=[0.85, 0.05, 0.1]).content_id


def test_a_files_own_split_is_kept_and_a_link_goes_to_its_latest_part():
    rows = [(a, b, "test" if k % 5 == 0 else "train") for k, (a, b) in enumerate(GRAPH.edges)]
    dataset = linked(rows=[*rows, (rows[0][1], rows[0][0], "train")])
    split = dataset.split()
    assert pairs(split.test) == pairs([row[:2] for row in rows[::5]])
    assert len(split.val) == (len(rows) - len(split.test)) // 9
    assert edges_of(dataset.graph(0)) == pairs(split.train)
    assert "Links with edges in several parts (1) went to the latest of those." in dataset.manifest.changes


def test_likeness_is_that_of_networkx_and_scikit_learn():
    from sklearn.metrics.pairwise import cosine_similarity

    x, others = np.random.default_rng(0).normal(size=(48, 3)), range(1, 48)
    allocation, pagerank, cosine = Likeness(48, np.array(GRAPH.edges), x).scores(np.array([0]))
    expected = [score for *_, score in nx.resource_allocation_index(GRAPH, [(0, v) for v in others])]
    assert allocation[0, 1:] == pytest.approx(expected)
    assert pagerank[0] == pytest.approx(list(nx.pagerank(GRAPH, 0.85, {0: 1}).values()), abs=2e-4)
    assert cosine[0] == pytest.approx(cosine_similarity(x)[0], abs=1e-6)


def test_hard_negatives_are_each_ends_likeliest_partners():
    dataset = linked(negatives="hard", negatives_per_link=12)
    split, graph = dataset.split(), training_graph(dataset)
    for part, known in (("val", pairs(split.train)), ("test", pairs(split.train) | pairs(split.val))):
        assert split.negatives[part].shape == (len(split[part]), 12, 2)
        for link, negatives in zip(split[part].tolist(), split.negatives[part], strict=True):
            assert len(pairs(negatives)) == 12
            assert pairs(negatives).isdisjoint({*known, tuple(link)})
            for end, own in zip(link, np.split(negatives, 2), strict=True):
                assert Counter(own.ravel().tolist())[end] == 6
                free = pairs([(end, v) for v in graph if v != end]) - known - {tuple(link)}
                scores = {(a, b): s for a, b, s in nx.resource_allocation_index(graph, free)}
                best = [pair for pair in free if scores[pair] > max(scores.values()) - 1e-9]
                assert len(best) > 2 or set(best) <= pairs(own)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"link_split": "80,5,5"}, "do not add up to 100"),
        ({"link_split": "90,10"}, "setting link_split cannot be"),
        ({"link_split": "99.8,0.1,0.1"}, "leaves a part empty"),
        ({"negatives": "hard", "negatives_per_link": 5}, "must be even"),
        ({"negatives": "easy"}, "Choose from: hard, random"),
        ({"task": "auto", "negatives": "hard"}, "no effect without --set task=link"),
        ({"metric": "mae"}, "does not suit links"),
        ({"metric": "hits@0"}, "such as hits@20"),
        ({"positive": "0"}, "always the positive class"),
        ({"rows": [(a, b, "train") for a, b in GRAPH.edges]}, "has no validation links"),
    ],
)
def test_what_cannot_be_made_is_explained(settings, message):
    with pytest.raises(InputError, match=message):
        linked(**settings)


def test_other_tasks_and_many_graphs_are_refused():
    with pytest.raises(InputError, match="needs a single graph"):
        gnnkit.generate("csl", settings={"task": "link"})
    with pytest.raises(InputError, match="--target has no effect"):
        gnnkit.generate("tables", source=write_tables(), target="a", settings={"task": "link"})
    with pytest.raises(InputError, match="cannot be exported"):
        gnnkit.export(linked(), "pyg", "net.pt")


def test_info_counts_links(cli):
    split = linked().split()
    assert (
        f"{len(split.train)} train, {len(split.val)} val, {len(split.test)} test links"
        in cli("info", "net").stdout
    )
    shown = json.loads(cli("info", "net", "--verify", "--json").stdout)
    assert (shown["split"]["level"], shown["metric"], shown["warnings"]) == ("link", "mrr", [])
    assert cli("info", "net", "--graph", 0).exit_code == 0


def test_cora_has_the_published_numbers_of_links(real_data):
    source = real_data / "planetoid/cora.zip"
    own = gnnkit.generate("cora", source=source, settings={"task": "link", "metric": "roc-auc"})
    assert [len(own.split()[part]) for part in PARTS] == [4488, 263, 527]
    listed = gnnkit.generate("cora-link-85", source=source)
    assert (own.name, own.notes, own.standard, listed.standard) == ("cora-link", [], False, True)
    assert own.content_id == listed.content_id
    assert [field.name for field in own.schema.fields] == ["x"]
