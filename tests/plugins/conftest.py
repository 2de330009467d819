import pytest

from tests.experiment.sweep.small import small_dataset


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return small_dataset(tmp_path_factory.mktemp("data"))
