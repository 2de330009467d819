"""Running out of memory is a message, and what training held is freed before the test split is read."""

import weakref

import pytest
import torch

from gnnkit.batching.parts import Parts
from gnnkit.core.errors import RunFailed
from gnnkit.core.runs import find_runs
from gnnkit.plugins.blame import PluginFailed
from gnnkit.training.engines.eager import EagerEngine
from tests.models.toys import NUMBERS, toy


def on_the_gpu(*arguments):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


def on_the_cpu(*arguments):
    torch.empty(2**60, dtype=torch.uint8)


def in_a_plugin(*arguments):
    raise PluginFailed("mine.py, line 9") from torch.OutOfMemoryError("CUDA out of memory")


@pytest.mark.parametrize("failing", [on_the_gpu, on_the_cpu, in_a_plugin])
def test_a_step_that_does_not_fit_names_a_batch_size(cli, command, monkeypatch, failing):
    monkeypatch.setattr(EagerEngine, "step", failing)
    result = cli(*command, "--cpu")
    assert result.exit_code == 1 and "Traceback" not in result.stderr
    advice = "out of memory on cpu with train.batch_size = 21; try --set train.batch_size=10"
    assert advice in " ".join(result.stderr.split()) and find_runs(["runs"])[0].failure() == advice


def test_the_advice_is_something_that_would_help(train, monkeypatch):
    monkeypatch.setattr(EagerEngine, "step", on_the_gpu)
    with pytest.raises(RunFailed, match=r"try --set train\.batch_size=32$"):  # of the 64 graphs
        train(settings={"train.batch_size": 1000}, cpu=True)
    with pytest.raises(RunFailed, match=r"model\.width or model\.layers$"):
        train(settings={"train.batch_size": 1}, cpu=True)
    with pytest.raises(RunFailed, match=r"or train\.sampler$"):
        train("gcn", toy(NUMBERS, "node", sizes=(24,)), {"train.batch_size": 128}, cpu=True)
    monkeypatch.setattr(Parts, "for_training", on_the_gpu)
    with pytest.raises(RunFailed, match=r"data\.max_memory"):
        train(cpu=True)


def test_other_errors_are_not_taken_for_it(train, monkeypatch):
    monkeypatch.setattr(EagerEngine, "step", lambda *arguments: torch.ones(2) + torch.ones(3))
    with pytest.raises(RuntimeError, match="must match"):
        train(cpu=True)


def test_a_sampler_is_freed_before_the_test_split_is_read(train, monkeypatch):
    for_training, for_scoring, samplers, alive = Parts.for_training, Parts.for_scoring, [], {}

    def watching(parts):
        found = for_training(parts)
        samplers.append(weakref.ref(found[0].graph))
        return found

    def noting(parts, part):
        alive[part] = samplers[0]() is not None
        return for_scoring(parts, part)

    monkeypatch.setattr(Parts, "for_training", watching)
    monkeypatch.setattr(Parts, "for_scoring", noting)
    train("gcn", toy(NUMBERS, "node", sizes=(24,)), {"train.sampler": "vr-gcn"})
    assert alive == {"val": True, "test": False}
