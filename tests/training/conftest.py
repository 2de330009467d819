import pytest

import gnnkit
from tests.molecules import molecules

# Dropout and several batches, so that a wrong random state or batch order changes the weights.
SMALL = {"model.width": 10, "model.layers": 2, "model.dropout": 0.1, "train.batch_size": 21}


@pytest.fixture
def data():
    return molecules()


@pytest.fixture
def train(data):
    """Trains a small model for three epochs, and returns its one run."""

    def run(model="pna", dataset=data, settings=None, **options):
        options = {"epochs": 3, "threads": 1, **options}
        return gnnkit.train(model, dataset, settings=SMALL | (settings or {}), **options)[0]

    return run


@pytest.fixture
def command(data):
    """The arguments that train the same run as `train()`."""
    changes = [part for key, value in SMALL.items() for part in ("--set", f"{key}={value}")]
    return ["train", "--model", "pna", "--dataset", data.name, "--epochs", "3", "--threads", "1", *changes]
