"""Floats below 1e-38 count as zero in a built-in model's steps on one thread, and nowhere else."""

import pytest
import torch

import gnnkit
from gnnkit.training.engines.adam import Adam
from tests.plugins.writing import QUICK, layer, write


def is_flushed():
    return (torch.tensor(1e-20) * 1e-20).item() == 0


@pytest.fixture
def at_steps(monkeypatch):
    if not torch.set_flush_denormal(False):
        pytest.skip("this processor has no such switch")
    real, seen = Adam.step, set()

    def noting(optimiser):
        seen.add(is_flushed())
        real(optimiser)

    monkeypatch.setattr(Adam, "step", noting)
    yield seen
    torch.set_flush_denormal(False)


@pytest.mark.parametrize(("threads", "flushed"), [(1, True), (2, False)])
def test_only_a_run_on_one_thread_flushes(train, at_steps, threads, flushed):
    train(threads=threads, epochs=1)
    assert at_steps == {flushed}
    assert not is_flushed()


def test_a_caller_who_flushes_goes_on_flushing(train, at_steps):
    torch.set_flush_denormal(True)
    train(epochs=1)
    assert is_flushed()


def test_a_users_layer_may_count_on_them(data, at_steps):
    mine = layer("return self.linear(h) + torch.log(torch.zeros_like(h) + 1e-45) / 100, e")
    gnnkit.train(mine, data, settings=QUICK, threads=1)
    assert at_steps == {False}


def test_a_users_loss_may_count_on_them(train, at_steps):
    write("my.py", "def l1(prediction, target):\n    return (prediction - target).abs().mean()\n")
    train(epochs=1, settings={"train.loss": "my.py:l1"})
    assert at_steps == {False}
