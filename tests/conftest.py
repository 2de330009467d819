import gc
import logging
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
# Tests share the cores, and a spinning OpenMP thread would hold up the one that it waits for.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
os.environ["DGLBACKEND"] = "pytorch"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # the libraries stay to the end, so no collection need look through them


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data files that GNNKIT_TEST_DATA names."""
    named = os.environ.get("GNNKIT_TEST_DATA")
    if not named:
        pytest.skip("GNNKIT_TEST_DATA is unset, so there are no real data files to test on")
    folder = (Path(__file__).parent.parent / named).resolve()
    if not folder.is_dir():
        pytest.fail(f"GNNKIT_TEST_DATA names {named}, which is not a folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def no_downloads(tmp_path_factory):
    """An empty mirror, so that no test can reach a real address."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GNNKIT_MIRROR", str(tmp_path_factory.mktemp("empty-mirror")))
        yield


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """Each test has its own working folder, datasets and runs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GNNKIT_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("GNNKIT_RUNS", str(tmp_path / "runs"))
    yield
    logging.getLogger("gnnkit").handlers.clear()


@pytest.fixture
def cli():
    """Runs a command in this process. The result has `exit_code`, `stdout` and `stderr`."""
    from typer.testing import CliRunner

    from gnnkit.cli.app import build_app

    def run(*arguments):
        return CliRunner().invoke(build_app(), [str(each) for each in arguments], catch_exceptions=False)

    return run
