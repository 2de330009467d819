"""Asks Optuna for a trial's values. Nothing is kept between draws, so a search resumes from its runs."""

from collections.abc import Iterator, Sequence
from itertools import count

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import RandomSampler, TPESampler

from gnnkit.experiment.tuning.space import Axis, Choice, Point, Space

# Optuna's own ten would leave a search of twelve trials all but random.
_RANDOM_AT_FIRST = 4

Told = tuple[Point, float | None]  # a point and its score, lower being better; None while that is unknown


def draws(
    space: Space, seed: int, earlier: Sequence[Told] = (), given: Point | None = None
) -> Iterator[Point]:
    """TPE's choice after `earlier`, which is random without them; then random points, should that not do.

    The first keeps the values that are `given`.
    """
    seed %= 2**32
    distributions = {key: _distribution(axis) for key, axis in space.items()}
    study = _quiet_study()
    for point, score in earlier:
        study.enqueue_trial(_for_optuna(space, point))
        trial = study.ask(distributions)
        if score is not None:
            study.tell(trial, score)
    if given:
        study.enqueue_trial(_for_optuna(space, given))
    # The liar takes a trial without a score for a poor one, which spreads a wave's trials apart.
    tpe = TPESampler(seed=seed, n_startup_trials=_RANDOM_AT_FIRST, multivariate=True, constant_liar=True)
    at_random = RandomSampler(seed=(seed + 1) % 2**32)
    for attempt in count():
        study.sampler = at_random if attempt else tpe
        drawn = study.ask(distributions).params
        point = {
            key: axis.values[drawn[key]] if isinstance(axis, Choice) else axis.rounded(drawn[key])
            for key, axis in space.items()
        }
        yield point if attempt else point | (given or {})


def _quiet_study() -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(direction="minimize")
    finally:
        optuna.logging.set_verbosity(verbosity)


def _distribution(axis: Axis) -> BaseDistribution:
    if isinstance(axis, Choice):  # by index, since Optuna takes no lists as values
        return CategoricalDistribution(range(len(axis.values)))
    if axis.whole:
        return IntDistribution(int(axis.low), int(axis.high), log=axis.log)
    return FloatDistribution(axis.low, axis.high, log=axis.log)


def _for_optuna(space: Space, point: Point) -> Point:
    return {
        key: axis.index(value) if isinstance(axis := space[key], Choice) else value
        for key, value in point.items()
    }
