"""Every study that ships resolves, on stand-ins that have the schemas of its datasets."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from gnnkit.data.schema import Schema
from gnnkit.experiment.sweep import study_plan
from gnnkit.experiment.sweep.study import read_study, shipped_studies
from gnnkit.recipes.catalog import find_model
from tests.models.test_recipes import FIELDS, Described, numbers, types

TU_FIELDS = {
    "proteins": (types("node", 3), numbers("node", 29, name="attributes"), types("graph", 2, "target")),
    "mutag": (types("node", 7), types("edge", 4), types("graph", 2, "target")),
    "ptc": (types("node", 18), types("edge", 4), types("graph", 2, "target")),
    "nci1": (types("node", 37), types("graph", 2, "target")),
    "imdb": (types("graph", 2, "target"),),
}


def stand_in(name, *_):
    dataset = Described(name)
    if "-link" in name:
        dataset.schema = Schema(dataset.schema.at("node", "input"), metric="mrr", links=True)
    dataset.content_id, dataset.label, dataset.path, dataset.notes = name, name, Path(name), []
    dataset.folds = 3 if name.partition("-")[0] in {*TU_FIELDS, "enzymes", "dd"} else 1
    dataset.manifest = SimpleNamespace(split_level="node" if len(dataset) == 1 else "graph", edges=1)
    return dataset


@pytest.mark.parametrize("quick", [False, True], ids=["full", "quick"])
@pytest.mark.parametrize("name", shipped_studies())
def test_a_shipped_study_resolves(name, quick, monkeypatch):
    for dataset, fields in TU_FIELDS.items():
        monkeypatch.setitem(FIELDS, dataset, fields)
    monkeypatch.setattr(study_plan, "_stored", stand_in)
    monkeypatch.setattr(study_plan, "quick_form", lambda name, stored, *_, making: stored)
    for cell in study_plan.plan_study(read_study(name), None, None, generating=False, quick=quick):
        firsts = [point.tasks[0].spec for point in cell.points]
        has_epochs = not find_model(cell.model).fixes("train.epochs")
        assert all(spec.settings.train.epochs == 2 for spec in firsts) == (quick and has_epochs)
        configurations = {task.spec.row_id for point in cell.points for task in point.tasks}
        assert len(configurations) == len(cell.points) > 0
