import errno
import hashlib
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import h5py
import msgspec
import numpy as np
import pytest

from gnnkit.core.errors import InputError
from gnnkit.data.columns import record_at
from gnnkit.data.records import Split
from gnnkit.data.schema import LEVELS
from gnnkit.data.splits import Counts
from gnnkit.data.store import DatasetNotFound, list_versions, load_dataset
from tests.data.builders import EVERY_KIND, graphs_of, plain, random_records, stored

RECORDS = random_records(10)


def edit_manifest(dataset, change):
    path = dataset.path / "manifest.json"
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))


def test_every_kind_of_field_reads_back():
    dataset = stored(RECORDS)
    assert list(map(plain, graphs_of(dataset))) == list(map(plain, RECORDS))
    assert dataset.shard_ranges == [range(4), range(4, 8), range(8, 10)]
    assert dataset.node_counts.tolist() == [record.num_nodes for record in RECORDS]
    assert dataset.edge_counts.tolist() == [len(record.src) for record in RECORDS]
    whole = dataset.read()
    arrays = [whole.node_offsets, whole.edge_offsets, whole.src, whole.dst]
    arrays += [values for level in LEVELS for values in whole.fields(level).values()]
    assert dataset.nbytes == sum(values.nbytes for values in arrays)
    assert (whole.edge["y"].dtype, whole.graph["proven"].dtype) == (np.int8, bool)


@pytest.mark.parametrize("indices", [[], [9, 0, 5, 5, 1], [3, 4, 5], list(range(10))[::-1]])
def test_read_keeps_the_order_given(indices):
    columns = stored(RECORDS).read(indices)
    found = [plain(record_at(columns, at, EVERY_KIND)) for at in range(len(columns))]
    assert found == [plain(RECORDS[index]) for index in indices]


def test_readers_need_no_lock_and_share_no_handle():
    dataset = stored(RECORDS)
    dataset.graph(0)
    with h5py.File(dataset.path / "shard-00000.h5", "r+"), ThreadPoolExecutor(2) as pool:
        copies = [pickle.loads(pickle.dumps(dataset)) for _ in range(2)]
        numbers = list(pool.map(lambda at: int(copies[at % 2].read([at + 4]).graph["number"][0]), range(6)))
    assert numbers == [index * 10**9 - 5 for index in range(4, 10)]


def test_a_graph_cannot_be_changed_under_the_next_reader():
    with pytest.raises(ValueError, match="read-only"):
        stored(RECORDS).graph(0).node["x"][0] = 1


def test_the_content_id_covers_content_and_nothing_else():
    original = stored(RECORDS).content_id
    assert stored(RECORDS, shard_size=1, name="other", notes=["a note"]).content_id == original
    renamed = replace(RECORDS[9], graph={**RECORDS[9].graph, "name/of.it": "new"})
    rewired = replace(RECORDS[0], src=RECORDS[0].dst, dst=RECORDS[0].src)
    changed = [
        stored([*RECORDS[:9], renamed]),
        stored([rewired, *RECORDS[1:]]),
        stored(RECORDS[::-1]),
        stored(RECORDS, splits=[Counts(7, 2, 1).split()]),
        stored(RECORDS, msgspec.structs.replace(EVERY_KIND, metric="rmse")),
    ]
    assert len({original, *(dataset.content_id for dataset in changed)}) == 6


def test_a_name_means_its_most_recently_generated_version():
    first, second = stored(RECORDS, name="My_Set"), stored(RECORDS[:5], name="my-set")
    assert load_dataset("MY-SET").content_id == second.content_id
    for spelling in (f"my_set@{first.content_id[:4]}", f"my-set@{first.content_id}", first.path):
        assert load_dataset(spelling).content_id == first.content_id
    stored(RECORDS, name="my-set", shard_size=7)
    assert [each.content_id for each in list_versions()] == [first.content_id, second.content_id]
    first.verify()  # its shards were left in place for whoever reads them


def test_an_unknown_name_or_version_says_what_there_is():
    dataset = stored(RECORDS)
    with pytest.raises(DatasetNotFound, match="Did you mean 'made'"):
        load_dataset("mode")
    for wrong in ("made@", "made@zzz", f"made@{dataset.content_id[:20]}z"):
        with pytest.raises(DatasetNotFound, match=dataset.content_id[:12]):
            load_dataset(wrong)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("name", ["shard-00001.h5", "sizes.h5", "splits.h5"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (Path.unlink, "missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:100]), "truncated"),
        (flip_a_bit, "altered"),
    ],
)
def test_damage_is_named_and_generating_again_repairs_it(name, damage, cause):
    damage(stored(RECORDS).path / name)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        dataset = load_dataset("made")
        dataset.read(dataset.split().train)
    stored(RECORDS).verify()


def test_an_edited_manifest_is_caught():
    dataset = stored(RECORDS)
    edit_manifest(dataset, lambda manifest: manifest["schema"].update(metric="rmse"))
    with pytest.raises(InputError, match=r"manifest\.json: altered"):
        load_dataset("made").verify()
    edit_manifest(dataset, lambda manifest: manifest["shards"].insert(0, manifest["shards"].pop(1)))
    with pytest.raises(InputError, match="does not hold the graphs"):
        load_dataset("made").read()
    edit_manifest(dataset, lambda manifest: manifest["shards"][0].update(file="../elsewhere.h5"))
    with pytest.raises(InputError, match=r"manifest\.json: damaged"):
        load_dataset("made")


def test_a_newer_format_is_refused_and_left_alone():
    dataset = stored(RECORDS)
    edit_manifest(dataset, lambda manifest: manifest.update(format_version=4, shards="new"))
    for use in (lambda: load_dataset("made"), lambda: stored(RECORDS)):
        with pytest.raises(InputError, match="format version 4 is newer"):
            use()
    assert list_versions() == []


def test_a_full_disk_is_an_error_that_leaves_the_old_version(monkeypatch):
    old = stored(RECORDS)

    def full(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(Path, "write_bytes", full)
        stored(RECORDS[:5])
    assert [each.content_id for each in list_versions()] == [old.content_id]
    assert not list(Path("data").rglob("*.partial"))


@pytest.mark.parametrize(("test", "cause"), [([10], "names graph 10"), ([0], "graph 0 more than once")])
def test_a_split_that_leaks_or_overruns_is_refused(test, cause):
    with pytest.raises(InputError, match=cause):
        stored(RECORDS, splits=[Split(np.arange(5), np.array([5]), np.array(test))])


def test_a_fold_or_graph_that_does_not_exist_is_refused():
    dataset = stored(RECORDS)
    for use in (lambda: dataset.split(1), lambda: dataset.graph(-1), lambda: dataset.graph(10**30)):
        with pytest.raises(InputError, match=r"only fold 0|numbered from 0 to 9"):
            use()


@pytest.mark.parametrize(
    ("array", "change"),
    [
        ("src", lambda values: values + 1),
        ("src", lambda values: values[1:]),
        ("dst", lambda values: values.astype(int) - 1),
        ("dst", lambda values: values[::-1]),
        ("edge_offsets", lambda values: values // 2),
        ("node/x", lambda values: values[1:]),
    ],
)
def test_a_shard_that_another_program_wrote_wrongly_never_reaches_a_kernel(array, change):
    dataset = stored(RECORDS)
    path = dataset.path / "shard-00000.h5"
    with h5py.File(path, "r+") as file:
        file[array] = change(file.pop(array)[()])
    content = path.read_bytes()
    entry = {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    edit_manifest(dataset, lambda manifest: manifest["shards"][0].update(entry))
    with pytest.raises(InputError, match=r"shard-00000\.h5"):
        load_dataset("made").read()
