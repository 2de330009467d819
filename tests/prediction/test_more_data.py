"""`predict` and `eval` on more of what a run was trained from."""

from pathlib import Path

import msgspec
import numpy as np
import pytest

import gnnkit
from gnnkit.core.errors import InputError
from gnnkit.datasets.user import molecules
from tests.datasets.user.samples import small_molecules
from tests.prediction.test_predict import column, train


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
        run = train(gnnkit.generate("smiles", source="old.csv", target="y"), model="gatedgcn-e")
    Path("new.csv").write_text("smiles,y\nC/C=C/Cl,1000.5\nC/C=C\\Cl,1010.5\nCCO,1020.5\n")
    predictions = gnnkit.predict(run, "new.csv")
    assert column(predictions)[0] == pytest.approx(column(predictions)[1], rel=1e-7)
    more = gnnkit.generate("smiles", source="new.csv", target="y")
    (scored,) = gnnkit.evaluate(run, dataset=more, split="all")
    assert (scored.split, scored.value) == ("all", pytest.approx(rmse_of(predictions), rel=1e-4))


def from_tu(name, types, labels):
    """Graphs of one node each."""
    Path(name).mkdir()
    files = {
        "A": [],
        "graph_indicator": range(1, len(types) + 1),
        "node_labels": types,
        "graph_labels": labels,
    }
    for kind, rows in files.items():
        Path(name, f"S_{kind}.txt").write_text("".join(f"{row}\n" for row in rows))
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
