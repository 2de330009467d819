"""The papers' scores that may stand in a table: those that runs on the very same data carry."""

from collections.abc import Iterable
from typing import NamedTuple

from gnnkit.core.spec import Published
from gnnkit.experiment.protocols import Group
from gnnkit.reporting.labels import assignments, with_details


class PublishedScore(NamedTuple):
    table_key: tuple[str, str, str]
    model: str
    line: str
    score: Published


def published_scores(groups: Iterable[Group]) -> list[PublishedScore]:
    found = []
    for group in groups:
        spec = group.info.spec
        if spec.published:
            key = spec.dataset.content_id, spec.protocol, group.info.metric
            recipe = {} if spec.recipe == "default" else {"recipe": spec.recipe}
            # Only a recipe or another published budget leaves a run with changes and a published score.
            resized = spec.departures if recipe else spec.changes
            size = {"params": group.params} if any(each[:6] == "model." for each in resized or ()) else {}
            line = with_details(spec.model.name, ["published", *assignments(recipe | size)])
            found.append(PublishedScore(key, spec.model.name, line, spec.published))
    return found
