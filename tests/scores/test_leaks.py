"""What stands in two parts is kept out of them, or said."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import gnnkit
from gnnkit.data.records import PARTS as NAMES
from tests.scores.tables import PARTS, dots, imported, trained, write


@settings(max_examples=5)
@given(st.integers(0, 999))
def test_a_random_split_keeps_copies_together(seed):
    mass = np.random.default_rng(seed).integers(200, size=300) + 0.5
    dataset = imported(dots({"y": np.arange(300) / 7}, mass))
    train, val, test = (set(mass[dataset.split()[part]]) for part in NAMES)
    assert not train & val and not train & test and not val & test
    assert min(len(val), len(test)) >= len(set(mass)) // 11 and not dataset.notes


def test_one_molecule_in_two_spellings_is_in_one_part():
    chains = ["C" * k for k in range(1, 31)]
    write(
        ".",
        molecules={"smiles": [c + "O" for c in chains] + ["O" + c for c in chains], "y": np.arange(60) / 7},
    )
    split = gnnkit.generate("smiles", source="molecules.csv", target="y").split()
    assert (
        [2 * len(set(split[part] % 30)) for part in NAMES]
        == [len(split[part]) for part in NAMES]
        == [48, 6, 6]
    )


def test_too_many_copies_are_split_anyhow_and_said(caplog):
    dataset = imported(dots({"y": np.arange(20) / 7}, [1.5] * 20))
    assert [len(dataset.split()[part]) for part in NAMES] == [16, 2, 2]
    assert "2 of 2 test graphs are identical to a training graph" in " ".join(dataset.notes)
    assert "2 of 2 test graphs are identical to a training graph" in caplog.text


def test_a_leak_in_the_file_s_own_split_is_said_at_import_and_in_the_report(cli):
    folder = dots({"y": np.arange(10) / 7, "split": PARTS}, [*np.arange(9) + 0.5, 0.5])
    said = "1 of 2 test graphs are identical to a training graph; the first is graph 9."
    assert said in cli("generate", "tables", "--from", folder, "--target", "y").stderr
    assert cli("info", "tables").stderr.count(said) == 1
    assert said in " ".join(cli("report", trained("tables", epochs=1).path).stdout.split())


def test_an_edge_whose_reverse_is_trained_on_is_said():
    edges = {
        "src_id": "abcb",
        "dst_id": "bcaa",
        "y": [1.5, 2, 3, 1.5],
        "split": ["train", "train", "val", "test"],
    }
    dataset = imported(write("t", nodes={"node_id": "abc"}, edges=edges))
    (note,) = dataset.notes
    assert "1 of 1 test edges join the same two nodes as a training edge" in note


def test_one_molecule_under_other_conditions_is_said_to_be_in_two_parts():
    smiles = ["C" * k + "O" for k in range(1, 10)] + ["OC"]
    write(
        ".",
        molecules={"smiles": smiles, "kelvin": 280 + np.arange(10), "y": np.arange(10) / 7, "split": PARTS},
    )
    dataset = gnnkit.generate("smiles", source="molecules.csv", target="y", settings={"inputs": "kelvin"})
    (note,) = dataset.notes
    assert "1 of 2 test graphs differ from a training graph only in" in note and "is graph 9" in note
