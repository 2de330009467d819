from pathlib import Path

from tests.cluster import scenarios
from tests.experiment.sweep.small import finish, small_dataset, start, write_study


def test_no_cluster_is_bad_usage():
    small_dataset()
    finish(start("sweep", write_study('models = ["gcn"]'), "--on", "ray"), status=2)
    assert "cannot join a Ray cluster" in Path("log").read_text()


def test_a_killed_worker_loses_nothing(ray):
    scenarios.killed_worker_loses_nothing(ray)


def test_a_failed_run_stops_no_other(ray):
    scenarios.failed_run_stops_no_other(ray)


def test_a_search_equals_the_local_one(ray):
    scenarios.search_equals_the_local_one(ray)


def test_generation_equals_the_local_one(ray):
    scenarios.generation_equals_the_local_one(ray)
