"""`predict` and `eval` on more of what a run was trained from."""

from pathlib import Path

import msgspec
import numpy as np
import pytest

import gnnkit
from gnnkit.core.errors import InputError
from gnnkit.datasets.export.export import export
from gnnkit.datasets.user import molecules
from tests.datasets.user.samples import sdf_record, small_molecules
from tests.prediction.test_predict import column, train

WIDE = {"model.width": 32}  # a narrower head, hardly trained, may give every graph one prediction


def rmse_of(predictions):
    return np.sqrt(np.mean((column(predictions) - column(predictions, "y").astype(float)) ** 2))


def first_columns(field, count):
    kept = {"shape": (count,), "vocabulary": field.vocabulary[:count], "columns": field.columns[:count]}
    return msgspec.structs.replace(field, **kept)


def test_a_run_with_fewer_atom_columns_reads_only_those(monkeypatch):
    Path("old.csv").write_text(small_molecules())
    of_atom, of_bond = molecules._atom_names, molecules._bond_names
    with monkeypatch.context() as patch:
        patch.setattr(molecules, "_atom_names", lambda *given: of_atom(*given)[:8])
        patch.setattr(molecules, "_bond_names", lambda bond: of_bond(bond)[:3])
        patch.setattr(molecules, "ATOMS", first_columns(molecules.ATOMS, 8))
        patch.setattr(molecules, "BONDS", first_columns(molecules.BONDS, 3))
        run = train(gnnkit.generate("smiles", source="old.csv", target="y"), model="gatedgcn-e", **WIDE)
    Path("new.csv").write_text("smiles,y\nC/C=C/Cl,1000.5\nC/C=C\\Cl,1010.5\nCCO,1020.5\n")
    predictions = gnnkit.predict(run, "new.csv")
    trans, cis, other = column(predictions)
    assert trans == pytest.approx(cis, abs=1e-5) and abs(trans - other) > 1e-3
    more = gnnkit.generate("smiles", source="new.csv", target="y")
    (scored,) = gnnkit.evaluate(run, dataset=more, split="all")
    assert (scored.split, scored.value) == ("all", pytest.approx(rmse_of(predictions), rel=1e-4))


def write_tu(name, files):
    Path(name).mkdir()
    for kind, rows in files.items():
        Path(name, f"S_{kind}.txt").write_text("".join(f"{row}\n" for row in rows))


def from_tu(name, types, labels):
    """Graphs of one node each."""
    owners = range(1, len(types) + 1)
    write_tu(name, {"A": [], "graph_indicator": owners, "node_labels": types, "graph_labels": labels})
    return gnnkit.generate("tu", source=name, settings={"folds": 3})


def test_categories_and_classes_are_matched_by_name(caplog):
    first = from_tu("first", [1, 2, 3] * 20, [5, 6, 7] * 20)
    settings = {"model.width": 16, "model.layers": 1, "optim.lr": 0.03}
    run, *_ = gnnkit.train("mlp", first, seeds=[1], epochs=15, backend="torch", settings=settings)
    assert run.result["test"] == 100
    more = from_tu("more", [2, 3, 3, 2, 3], [6, 7, 7, 7, 7])
    assert gnnkit.evaluate(run, dataset=more, split="all")[0].value == 80

    gnnkit.evaluate(run, dataset=from_tu("unseen", [3, 4, 4], [7, 7, 6]), split="all")
    assert "what training never showed: node type '4'" in caplog.text
    with pytest.raises(InputError, match="the class '8', which the run does not know"):
        gnnkit.evaluate(run, dataset=from_tu("unknown", [1, 2, 3], [5, 6, 8]))
    with pytest.raises(InputError, match="give --dataset"):
        gnnkit.evaluate(run, split="all")


def test_tu_files_and_saved_graphs_are_predicted_as_their_dataset_is():
    dataset = from_tu("first", [1, 2, 3] * 2, [5, 6, 7] * 2)
    run, *_ = gnnkit.train("mlp", dataset, seeds=[1], epochs=1, backend="torch", settings=WIDE)
    expected = column(gnnkit.predict(run, dataset.path), "probability").tolist()
    assert len(set(expected)) == 3

    write_tu("more", {"A": [], "graph_indicator": [1, 3], "node_labels": [3, 2], "graph_labels": [0, 0, 0]})
    rows = gnnkit.predict(run, "more").rows
    assert [row["probability"] for row in rows] == pytest.approx([expected[2], None, expected[1]])
    assert rows[1]["note"] == "the graph has no nodes"

    export(dataset, "pyg", "processed/data.pt")
    export(dataset, "pyg", "graphs")
    for source in ("processed", "graphs"):
        assert column(gnnkit.predict(run, source), "probability").tolist() == expected


def test_further_columns_are_inputs_in_predict_and_eval():
    rows = [(f"{'C' * size}O", 280 + 10 * k, ("water", "oil")[k % 2]) for size in (1, 2, 3) for k in range(6)]
    text = "smiles,T,solvent,y\n" + "".join(f"{s},{t},{solvent},{t / 7}\n" for s, t, solvent in rows)
    Path("all.csv").write_text(text)
    options = {"target": "y", "settings": {"inputs": ["T", "solvent"]}}
    run = train(gnnkit.generate("smiles", source="all.csv", **options), **WIDE)

    Path("new.smi").write_text("smiles y Solvent t\nCO 1.5 water 280\nCO 2.5 water 300\nCO 3.5 water hot\n")
    first, second, bad = gnnkit.predict(run, "new.smi").rows
    known = column(gnnkit.predict(run, "all.csv"))
    assert [first["prediction"], second["prediction"]] == pytest.approx(known[[0, 2]])
    assert len(set(known[:6])) == 6 and bad["note"] == "t: 'hot' is not a number"

    more = gnnkit.generate("smiles", source="new.smi", skip_invalid=True, **options)
    error = np.sqrt(np.mean((known[[0, 2]] - [1.5, 2.5]) ** 2))
    assert gnnkit.evaluate(run, dataset=more, split="all")[0].value == pytest.approx(error, rel=1e-5)

    Path("bare.smi").write_text("CO\n")
    with pytest.raises(InputError, match=r"bare.smi.*there is no column 't'"):
        gnnkit.predict(run, "bare.smi")


def test_every_record_of_an_sdf_or_a_smi_file_keeps_its_row():
    Path("all.csv").write_text(small_molecules())
    run = train(gnnkit.generate("smiles", source="all.csv", target="y"), **WIDE)
    rows = [("CCO", "a 1"), ("C(C)(C)(C)(C)C", "bad"), ("CCN", "a2")]
    Path("new.csv").write_text("smiles\nCCO\nCCN\n")
    Path("new.sdf").write_text("".join(sdf_record(smiles, name) for smiles, name in rows))
    Path("new.smi").write_text("".join(f"{smiles} {name}\n" for smiles, name in rows))
    first, last = column(gnnkit.predict(run, "new.csv"))
    for source in ("new.sdf", "new.smi"):
        result = gnnkit.predict(run, source)
        assert column(result, "name").tolist() == ["a 1", "bad", "a2"]
        assert column(result).tolist() == pytest.approx([first, None, last])
        assert "valence" in result.rows[1]["note"]
