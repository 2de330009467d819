"""The same tables, imported and trained on under each format version. The samples are never regenerated."""

import csv
import shutil
from pathlib import Path

import pytest

import gnnkit
from gnnkit.core.runs import find_runs

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize(("version", "positive"), [(1, "inactive"), (2, "active")])
def test_a_stored_run_keeps_its_positive_class_scaling_ids_and_scores(version, positive):
    shutil.copytree(SAMPLES / f"tables-v{version}", ".", dirs_exist_ok=True)
    dataset, result = gnnkit.load_dataset("screen"), find_runs(["runs"])[0].result()
    dataset.verify()
    assert dataset.manifest.format_version == dataset.schema.format_version == version
    assert result.spec.run_id == result.run_id
    (scored,) = gnnkit.evaluate("runs")
    assert (scored.value, scored.positive) == (pytest.approx(result.test), positive)

    then = list(csv.DictReader(Path("predictions.csv").read_text().splitlines()))
    now, column = gnnkit.predict("runs", "tables"), f"probability_of_{positive}"
    assert now.columns == list(then[0])
    assert [row[column] for row in now.rows] == pytest.approx([float(row[column]) for row in then], abs=1e-5)


def test_a_version_1_run_scores_a_new_import_of_its_tables_as_it_did_its_own():
    shutil.copytree(SAMPLES / "tables-v1", ".", dirs_exist_ok=True)
    anew = gnnkit.generate("tables", source="tables", target="y", settings={"ignore": "a,b"})
    (own,), (other,) = gnnkit.evaluate("runs"), gnnkit.evaluate("runs", dataset=anew)
    assert (other.value, other.positive) == (own.value, "inactive")
