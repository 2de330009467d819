import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.core.runs import Epoch
from gnnkit.core.spec import DataSettings, ModelSettings, OptimSettings, Settings, TrainSettings
from gnnkit.tasks.metrics import find_metric
from gnnkit.training.schedule import Schedule

TRAIN = TrainSettings()


def schedule(train=TRAIN, metric="mae", **optim):
    return Schedule(
        Settings(ModelSettings(), OptimSettings(**optim), train, DataSettings()), find_metric(metric)
    )


def observe(ours, loss, value=None):
    ours.observe(Epoch(ours.epochs + 1, ours.rate, 0, loss, loss if value is None else value, 1))


def assert_follows(ours, make_scheduler, losses):
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1e-3)
    theirs = make_scheduler(optimiser)
    for loss in losses:
        assert ours.rate == pytest.approx(optimiser.param_groups[0]["lr"])
        observe(ours, loss)
        optimiser.step()
        theirs.step(*[loss] if isinstance(theirs, torch.optim.lr_scheduler.ReduceLROnPlateau) else [])


@given(st.lists(st.sampled_from([1, 0.99995, 0.9998, 0.9, 0.5, 2]), max_size=40), st.integers(0, 3))
def test_plateau_is_torchs(losses, patience):
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau
    assert_follows(
        schedule(patience=patience), lambda o: plateau(o, factor=0.5, patience=patience, eps=0), losses
    )


def test_step_and_cosine_are_torchs():
    torchs, losses = torch.optim.lr_scheduler, [1] * 12
    assert_follows(schedule(schedule="step", milestones=(5,)), lambda o: torchs.StepLR(o, 5, 0.5), losses)
    assert_follows(
        schedule(schedule="step", milestones=(2, 3)), lambda o: torchs.MultiStepLR(o, [2, 3], 0.5), losses
    )
    assert_follows(
        schedule(TrainSettings(epochs=12), schedule="cosine"),
        lambda o: torchs.CosineAnnealingLR(o, 12),
        losses,
    )


def test_training_stops_at_the_seventh_halving_as_foretold():
    ours = schedule(patience=10)
    observe(ours, 1)
    assert ours.epochs_left() == (77, 999)
    while not ours.stopped_by:
        observe(ours, 1)
    assert (ours.epochs, ours.stopped_by, ours.rate) == (78, "optim.min_lr", 1e-3 / 2**7)


@pytest.mark.parametrize(
    ("select", "metric", "best"),
    [("metric", "mae", 3), ("metric", "f1", 2), ("loss", "f1", 1), ("last", "f1", 4)],
)
def test_the_chosen_epoch(select, metric, best):
    ours = schedule(TrainSettings(select=select), metric)
    for loss, value in [(0.1, 5), (0.2, 9), (0.3, 1), (0.4, 9)]:
        observe(ours, loss, value)
    assert ours.best_epoch == best


def test_early_stopping_counts_from_the_chosen_epoch():
    ours = schedule(TrainSettings(early_stop=2))
    reasons = [observe(ours, loss) or ours.stopped_by for loss in (3, 4, 2, 2, 5)]
    assert reasons == [None, None, None, None, "train.early_stop"]
