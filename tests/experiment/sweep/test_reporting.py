"""A study, given to `report` in place of a folder."""

import pytest

import gnnkit
from tests.experiment.sweep.small import small_dataset, write_study


def test_a_study_stands_for_the_runs_that_it_asks_for_in_its_own_order():
    small_dataset()
    gnnkit.generate("pattern", n=8, alias="other", workers=1)
    study = write_study('models = ["gcn", "mlp"]', datasets=["small", "other"])
    with pytest.raises(gnnkit.InputError, match="none of its runs has begun"):
        gnnkit.report(study)
    gnnkit.sweep(study, jobs=1)

    write_study('models = ["gcn", "gin"]', datasets=["small", "other"])
    made = gnnkit.report(study, by="dataset")
    assert [(row.dataset, row.model) for row in made.rows] == [("small", "gcn"), ("other", "gcn")]
    assert [column.table.name for column in made.overview.columns] == ["small", "other"]
    assert made.warnings == ["study.toml lacks 2 runs, which `gnnkit sweep` would train"]
    assert [row.dataset for row in gnnkit.report().rows] == ["other", "other", "small", "small"]
