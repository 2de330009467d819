import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gnnkit.core.errors import InputError
from gnnkit.data.records import PARTS
from gnnkit.data.store import DatasetNotFound, list_versions
from gnnkit.datasets.generation.generate import ensure_dataset, generate
from gnnkit.datasets.synthetic import sbm
from tests.data.builders import plain, write_folder


@pytest.fixture
def drawn(monkeypatch):
    """The indices of the CLUSTER graphs drawn. Drawing graph 25 for the first time is a Ctrl-C."""
    indices, draw = [], sbm.Clusters.graph

    def recording(self, index):
        indices.append(index)
        if index == 25 and indices.count(25) == 1:
            raise KeyboardInterrupt
        return draw(self, index)

    monkeypatch.setattr(sbm.Clusters, "graph", recording)
    return indices


def test_the_command_prints_one_document_with_the_promised_keys(cli):
    found = json.loads(cli("generate", "Pattern_V3", "--n", 10, "--as", "Mine", "--json").stdout)
    assert found["name"] == "mine" and found["entry"] == "pattern-v3" and not found["standard"]
    assert found["graphs"] == {"train": 10, "val": 2, "test": 2, "total": 14}
    [dataset] = list_versions()
    assert (found["path"], found["content_id"]) == (str(dataset.path), dataset.content_id)
    assert [found["mean_nodes"], found["mean_edges"]] == [
        dataset.node_counts.mean(),
        dataset.edge_counts.mean(),
    ]


@pytest.mark.parametrize("name", ["cluster", "pattern", "multitask", "csl"])
def test_a_seed_gives_one_id_whatever_the_workers_and_shards(name):
    one = generate(name, n=10, workers=1, data_dir="one")
    two = generate(name, n=10, workers=2, settings={"shard_size": 5}, data_dir="two")
    assert one.content_id == two.content_id != generate(name, n=10, seed=1, data_dir="one").content_id
    assert len(one.shard_ranges) == 1 < len(two.shard_ranges)


@pytest.mark.parametrize("name", ["cluster", "pattern", "multitask"])
def test_a_larger_n_keeps_the_earlier_graphs_in_their_parts(name):
    small, large = generate(name, n=5), generate(name, n=20)
    for part in PARTS:
        for earlier, later in zip(small.split()[part], large.split()[part], strict=False):
            assert plain(small.graph(earlier)) == plain(large.graph(later))
    assert len({str(plain(large.graph(index))) for index in range(len(large))}) == len(large)


def test_a_restart_redoes_only_what_is_missing_or_damaged(drawn):
    with pytest.raises(KeyboardInterrupt):
        generate("cluster", n=30, workers=1, settings={"shard_size": 10})
    assert list_versions() == []
    next(Path("data").rglob("000000000-*.h5")).write_bytes(b"damaged")
    resumed = generate("cluster", n=30, workers=1, settings={"shard_size": 7})
    assert drawn[26:] == [*range(10), *range(20, 36)]
    assert not list(Path("data/.staging").rglob("*.h5"))
    assert resumed.content_id == generate("cluster", n=30, data_dir="fresh").content_id


def test_finished_work_is_reused_only_for_the_same_request(drawn):
    first = generate("cluster", n=10)
    other = generate("cluster", n=10, settings={"q": 0.1})
    assert generate("cluster", n=10).content_id == first.content_id != other.content_id
    assert len(drawn) == 24 and list_versions()[0].content_id == first.content_id


def test_memory_does_not_grow_with_the_number_of_graphs():
    def peak(n):
        tracemalloc.start()
        generate("cluster", n=n, workers=1, settings={"shard_size": 25})
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    generate("cluster", n=1)
    assert peak(400) < 1.5 * peak(40)


def test_only_the_catalogues_own_dataset_is_standard():
    assert generate("csl").standard and generate("csl", alias="rings", n=90).standard
    assert not generate("csl", n=30).standard and not generate("csl", seed=1).standard


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("clustr", "Did you mean 'cluster'?"),
        ("cluster --set blcks=3", "Did you mean 'blocks'?"),
        ("cluster --set p=1.5", "setting p cannot be 1.5"),
        ("cluster --set min_size=40", "min_size (40) exceeds max_size (34)"),
        ("cluster --set shard_size=0", "shard_size cannot be 0"),
        ("sbm --set max_size=100000", "go up to 10000"),
        ("cluster --n 0", "--n must be from 1"),
        ("cluster --workers 0", "--workers must be from 1"),
        ("cluster --from .", "--from has no effect"),
        ("cluster --target y", "--target has no effect"),
        ("cluster --solver builtin", "--solver has no effect"),
        ("cluster --skip-invalid", "--skip-invalid has no effect"),
        ("zinc --seed 0", "--seed has no effect"),
        ("cora --n 5", "--n has no effect"),
        ("zinc --from nowhere.zip", "nowhere.zip: no such file"),
        ("superpixel", "--from PATH"),
        ("cluster --as ../up", "cannot name a dataset"),
        ("cluster --as cluster-official", "would mix official data"),
        ("cluster-official --as cluster", "would mix official data"),
    ],
)
def test_wrong_usage_exits_2_with_its_cause(cli, arguments, cause):
    result = cli("generate", *arguments.split())
    assert result.exit_code == 2 and cause in result.stderr and not result.stdout
    assert list_versions() == []


def test_a_missing_dataset_is_generated_once_however_many_ask(drawn):
    entry = '[tiny]\nsource = "sbm"\ncounts = { train = 4, val = 1, test = 1 }\n'
    catalog = write_folder(".", {"mine.toml": entry}) / "mine.toml"
    with ThreadPoolExecutor(3) as pool:
        found = set(pool.map(lambda _: ensure_dataset("tiny", catalog=catalog).content_id, range(3)))
    assert len(found) == 1 and drawn == list(range(6))


def test_a_slow_or_unknown_dataset_is_not_generated():
    with pytest.raises(InputError, match="gnnkit generate tsp --data-dir 'my data'"):
        ensure_dataset("tsp", data_dir="my data")
    with pytest.raises(DatasetNotFound, match="Did you mean 'zinc'"):
        ensure_dataset("zinx")
    with pytest.raises(DatasetNotFound):
        ensure_dataset("cluster@abc")


def test_an_alias_never_holds_both_generated_and_official_data(cli):
    assert cli("generate", "cluster", "--n", 1, "--workers", 1, "--as", "mine").exit_code == 0
    refused = cli("generate", "cluster-official", "--as", "mine")
    assert refused.exit_code == 2 and "it names cluster already" in refused.stderr
