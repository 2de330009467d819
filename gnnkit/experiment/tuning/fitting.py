"""Fits a study's space to one model on one dataset, and refuses what cannot work."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod

from gnnkit.core.errors import InputError
from gnnkit.core.names import at_fault
from gnnkit.core.settings import format_settings
from gnnkit.core.spec import RunSpec, Settings
from gnnkit.experiment.search import grid_points, searched_key
from gnnkit.experiment.tuning.space import DEFAULT_SPACE, Axis, Point, Range, Space
from gnnkit.recipes.resolve import canonical_key

_MOST_CORNERS = 64

Planner = Callable[[Point], RunSpec]  # the run with these values, laid over the study's settings


@dataclass(frozen=True)
class FittedSpace:
    """Its axes are under their settings' own names, in name order, so no spelling changes a draw."""

    axes: Space
    usual: Point  # the recipe's values, where the space holds them
    spellings: dict[str, str]  # as the study has them
    planner: Planner

    @property
    def reference(self) -> Point:
        return {key: axis.telling[0] for key, axis in self.axes.items()} | self.usual

    def plan(self, point: Point) -> RunSpec:
        try:
            return self.planner(point)
        except InputError as error:
            raise self.blamed(error, point) from error

    def blamed(self, error: InputError, point: Point) -> InputError:
        """The error, as one about the axis that caused it."""
        moved = {key: value for key, value in point.items() if repr(value) != repr(self.reference[key])}
        if key := at_fault(error, [*moved, *point]):
            return InputError(str(error), about=self.spellings[key])
        if not moved and error.about:
            return error
        suspects = moved or {key: value for key, value in point.items() if key not in self.usual}
        cause = f"with {format_settings(suspects)}: {error}" if suspects else str(error)
        return InputError(cause, about=tuple(self.spellings[key] for key in suspects))

    def along_axes(self) -> Iterator[Point]:
        yield self.reference
        for key, axis in self.axes.items():
            yield from (self.reference | {key: value} for value in axis.telling)

    def corners(self) -> list[Point]:
        """Values that work apart may not work together."""
        telling = {key: axis.telling for key, axis in self.axes.items()}
        return grid_points(telling) if prod(map(len, telling.values())) <= _MOST_CORNERS else []


def fit_space(
    written: Space, with_default: bool, taken: Collection[str], recipe: Settings, planner: Planner
) -> FittedSpace:
    """`taken` names the settings that the study gives otherwise, and `recipe` holds the model's own."""
    with suppress(InputError):  # the study's settings may work only together with the space
        recipe = planner({}).settings
    own, fixed = recipe.flat(), {canonical_key(key, recipe) for key in taken}
    spellings: dict[str, str] = {}
    for name in written:
        spellings[searched_key(name, {*fixed, *spellings}, recipe)] = name
    axes = {key: written[name] for key, name in spellings.items()}

    def fitted(axes: Space) -> FittedSpace:
        usual = {key: each for key in axes if key in own for each in axes[key].find(own[key])}
        return FittedSpace(dict(sorted(axes.items())), usual, {key: key for key in axes} | spellings, planner)

    space = fitted(axes)
    axes = {key: _typed(space, key, own.get(key)) for key in axes}
    for point in (space := fitted(axes)).along_axes():
        space.plan(point)
    for key, axis in DEFAULT_SPACE.items() if with_default else ():
        if key not in {*fixed, *axes}:
            with suppress(InputError):  # it has no effect on this model
                for value in axis.telling:
                    planner(space.reference | {key: value})
                axes[key] = axis.including(own[key])
    return fitted(axes)


def _typed(space: FittedSpace, key: str, usual: object) -> Axis:
    """The setting decides whether a range is of whole numbers: `[0, 1]` may be meant for a rate."""
    axis = space.axes[key]
    if not isinstance(axis, Range):
        return axis
    ends = [space.plan(space.reference | {key: end}).settings.flat()[key] for end in (axis.low, axis.high)]
    kinds = {type(end) for end in ends if end is not None}  # a budget may have turned into a width
    if not kinds <= {int, float}:
        raise InputError(f"{key} is not a number, so it needs a list of values", about=space.spellings[key])
    kind = float if float in kinds or isinstance(usual, float) else int
    if kind is int and usual is None and (axis.low, axis.high) == (0, 1):
        cause = f"for {key}, write {{ range = [0.0, 1.0] }} for fractions, or [0, 1] for just those two"
        raise InputError(cause, about=space.spellings[key])
    return replace(axis, low=kind(axis.low), high=kind(axis.high))
