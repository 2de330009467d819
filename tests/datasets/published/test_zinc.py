import csv
import gzip
import pickle
import random
import zipfile

import numpy as np
import pytest
import torch

from gnnkit.core.errors import InputError
from gnnkit.datasets.generation.generate import generate
from gnnkit.datasets.published.zinc import subset_positions
from tests.data.builders import graphs_of, mirror, write_folder, write_zip

COUNTS = {"train": 6, "val": 2, "test": 2}
CATALOG = """[mini]
source = "zinc"
counts = { train = 6, val = 2, test = 2 }
urls = ["https://example.invalid/molecules.zip?dl=1"]
"""


def molecule(rng):
    size = int(rng.integers(2, 6))
    upper = np.triu(rng.integers(0, 4, (size, size)), 1)
    return {
        "num_atom": size,
        "atom_type": torch.tensor(rng.integers(0, 28, size), dtype=torch.int8),
        "bond_type": torch.tensor(upper + upper.T, dtype=torch.int8),
        "logP_SA_cycle_normalized": torch.tensor([rng.normal()], dtype=torch.float32),
    }


@pytest.fixture
def pools():
    write_folder(".", {"mine.toml": CATALOG})
    rng = np.random.default_rng(0)
    return {part: [molecule(rng) for _ in range(3 * count)] for part, count in COUNTS.items()}


def official_archive(pools, **others):
    pickles = {f"molecules/{part}.pickle": pickle.dumps(pool, 3) for part, pool in pools.items()}
    return write_zip("molecules.zip", {**pickles, "molecules/atom_dict.pickle": b"not read", **others})


def text_export(molecules):
    files, first = {name: [] for name in ("A", "edge_labels", "graph_indicator", "node_labels")}, 1
    for number, each in enumerate(molecules, 1):
        for src, dst in each["bond_type"].nonzero().tolist():
            files["A"].append(f"{first + src}, {first + dst}")
            files["edge_labels"].append(int(each["bond_type"][src, dst]))
        files["graph_indicator"] += [number] * each["num_atom"]
        files["node_labels"] += each["atom_type"].tolist()
        first += each["num_atom"]
    files["graph_attributes"] = [each["logP_SA_cycle_normalized"].numpy()[0] for each in molecules]
    return write_zip(
        "text.zip", {f"Z/Z_{name}.txt": "\n".join(map(str, rows)) for name, rows in files.items()}
    )


@pytest.mark.parametrize("n", [None, 3])
def test_the_download_and_the_text_export_give_one_content_id(pools, monkeypatch, n):
    subset = [each for part, pool in pools.items() for each in random.Random(42).sample(pool, COUNTS[part])]
    with mirror(monkeypatch, official_archive(pools).read_bytes()) as asked:
        downloaded = generate("mini", n=n, catalog="mine.toml")
    imported = generate("mini", n=n, source=text_export(subset), catalog="mine.toml", data_dir="other")
    assert asked == ["/files/molecules.zip"] and downloaded.content_id == imported.content_id
    kept = subset if n is None else [*subset[:3], subset[6], subset[8]]
    for record, each in zip(graphs_of(downloaded), kept, strict=True):
        bonds = np.zeros((record.num_nodes, record.num_nodes))
        bonds[record.src, record.dst] = record.edge["x"]
        assert bonds.tolist() == each["bond_type"].tolist()
        assert record.node["x"].tolist() == each["atom_type"].tolist()
        assert record.graph["y"] == each["logP_SA_cycle_normalized"].item()


def test_the_full_set_keeps_the_files_order_and_says_if_it_is_not_the_published_one(pools):
    dataset = generate("zinc-full", source=official_archive(pools))
    expected = [each["logP_SA_cycle_normalized"].item() for pool in pools.values() for each in pool]
    assert dataset.read().graph["y"].tolist() == expected and len(dataset.split().val) == 6
    assert not dataset.standard and "not the published zinc-full" in dataset.notes[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda each: each.pop("bond_type"), "it has no 'bond_type'"),
        (lambda each: each["atom_type"].fill_(28), "atom type 28 is not one of 0 to 27"),
        (lambda each: each.update(bond_type=torch.zeros(9, 9)), "matrix of shape"),
    ],
)
def test_a_bad_molecule_is_named(pools, change, cause):
    change(pools["val"][1])
    with pytest.raises(InputError, match=rf"val\.pickle: molecule 1 .*{cause}"):
        generate("zinc-full", source=official_archive(pools))


def test_a_text_export_of_another_size_is_refused(pools):
    with pytest.raises(InputError, match="holds 18 graphs, but zinc has 12000"):
        generate("zinc", source=text_export(pools["train"]))


def test_the_subset_is_that_of_the_official_index_files(real_data):
    with zipfile.ZipFile(real_data / "zinc" / "official_index_files.zip") as archive:
        for part, sizes in {"train": (220011, 10000), "val": (24445, 1000), "test": (5000, 1000)}.items():
            assert subset_positions(*sizes) == list(map(int, archive.read(f"{part}.index").split(b",")))


def test_the_real_file_has_the_published_counts_and_targets(real_data):
    dataset = generate("zinc", source=real_data / "zinc" / "ZINC12k.zip")
    assert dataset.standard and not dataset.notes and not dataset.manifest.changes
    assert [round(each.mean(), 2) for each in (dataset.node_counts, dataset.edge_counts)] == [23.16, 49.83]
    targets = dataset.read().graph["y"]
    for part in COUNTS:
        with gzip.open(real_data / "zinc" / f"{part}.csv.gz", "rt") as file:
            expected = [np.float32(row["logP_SA_cycle_normalized"]) for row in csv.DictReader(file)]
        assert targets[dataset.split()[part]].tolist() == expected
