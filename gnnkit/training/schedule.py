"""The learning rate, the chosen epoch and the end of training: all follow from the history alone."""

import math

from gnnkit.core.runs import Epoch
from gnnkit.core.spec import STOPPED_BY_SEARCH, Search, Settings
from gnnkit.tasks.metrics import Metric

_PLATEAU_THRESHOLD = 1e-4


class Schedule:
    def __init__(self, settings: Settings, metric: Metric, search: Search | None = None) -> None:
        self._bars, self._best_score = search.bars if search else {}, math.inf
        self._optim, self._train, self._metric = settings.optim, settings.train, metric
        self.epochs = self.best_epoch = 0
        self._best = self._plateau_loss = math.inf
        self._plateau_rate, self._stalled = self._optim.lr, 0

    def observe(self, epoch: Epoch) -> None:
        self.epochs += 1
        error = self._metric.badness(epoch.val_for_choice)
        self._best_score = min(self._best_score, error)
        error = {"metric": error, "loss": epoch.val_loss, "last": -self.epochs}[self._train.select]
        if error < self._best:
            self._best, self.best_epoch = error, self.epochs
        if self._optim.schedule != "plateau" or self.epochs < self._optim.warmup:
            return
        if epoch.val_loss < self._plateau_loss * (1 - _PLATEAU_THRESHOLD):
            self._plateau_loss, self._stalled = epoch.val_loss, 0
        elif self._stalled < self._optim.patience:
            self._stalled += 1
        else:
            self._plateau_rate, self._stalled = self._plateau_rate * self._optim.factor, 0

    @property
    def rate(self) -> float:
        """For the next epoch."""
        optim, done = self._optim, self.epochs
        if done < optim.warmup:
            return optim.lr * (done + 1) / (optim.warmup + 1)
        if optim.schedule == "cosine":
            fraction = (done - optim.warmup) / max(self._train.epochs - optim.warmup, 1)
            return optim.lr * (1 + math.cos(math.pi * fraction)) / 2
        if optim.schedule == "step":
            repeats = len(optim.milestones) == 1
            cuts = done // optim.milestones[0] if repeats else sum(done >= each for each in optim.milestones)
            return optim.lr * optim.factor**cuts
        return self._plateau_rate

    @property
    def stopped_by(self) -> str | None:
        """The setting that ends training here, if one does."""
        if self._optim.schedule == "plateau" and self._plateau_rate < self._optim.min_lr:
            return "optim.min_lr"
        if self._train.early_stop and self.epochs - self.best_epoch >= self._train.early_stop:
            return "train.early_stop"
        if self.epochs >= self._train.epochs:
            return "train.epochs"
        if self.epochs in self._bars and self._best_score > self._metric.badness(self._bars[self.epochs]):
            return STOPPED_BY_SEARCH
        return None

    def epochs_left(self) -> tuple[int, int]:
        """At least, should validation never improve again; and at most."""
        optim = self._optim
        least = most = self._train.epochs - self.epochs
        if optim.schedule == "plateau" and optim.min_lr:
            cuts = math.floor(math.log(optim.min_lr / self._plateau_rate, optim.factor)) + 1
            least = min(least, cuts * (optim.patience + 1) - self._stalled)
        if self._train.early_stop:
            least = min(least, self.best_epoch + self._train.early_stop - self.epochs)
        return max(least, 0), most
