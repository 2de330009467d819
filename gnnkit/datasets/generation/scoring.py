"""`--set positive=` and `--set metric=`, which say how any source's targets are scored."""

import msgspec

from gnnkit.core.errors import InputError, no_effect
from gnnkit.data.positive import with_named_positive
from gnnkit.data.schema import Schema
from gnnkit.tasks.metrics import find_metric


class Scoring(msgspec.Struct, frozen=True, omit_defaults=True):
    positive: str | bool | None = None  # `--set` reads the class True as a truth value
    metric: str | None = None

    def applied_to(self, schema: Schema) -> Schema:
        if self.positive is not None and schema.links:
            raise no_effect("positive", ": a link is always the positive class")
        if self.positive is not None:
            schema = with_named_positive(schema, str(self.positive))
        if self.metric is not None:
            schema = msgspec.structs.replace(schema, metric=_suitable_metric(self.metric, schema))
        return schema


def _suitable_metric(name: str, schema: Schema) -> str:
    if not schema.targets:
        raise InputError("setting metric has no effect: there is no target", about="metric")
    if ":" in name:
        cause = f"a dataset names no code, so give your own metric to train: --set train.metric={name}"
        raise InputError(cause, about="metric")
    metric, classes = find_metric(name), bool(schema.targets[0].vocabulary)
    if metric.for_classes != classes or metric.for_links > schema.links:
        cause = f"metric = {metric.name!r} does not suit {schema.target_kind}"
        raise InputError(cause, about="metric")
    return metric.name


def describe_scoring(schema: Schema) -> list[str]:
    """What training will do that the stored values do not show."""
    changes = _describe_positive(schema)
    if any("standardised" in field.traits for field in schema.fields):
        changes.append(
            "Numeric inputs are stored raw. A run fills their gaps and standardises all but 0/1 columns, by "
            "its training rows; train --set data.standardise=false only fills them."
        )
    return changes


def _describe_positive(schema: Schema) -> list[str]:
    """Nothing, where the positive class is simply 1."""
    named = [
        f"{classes[number]!r}" + (f" for {field.column_name(column)!r}" if field.width > 1 else "")
        for field in schema.targets
        for column, classes in enumerate(field.vocabulary or ())
        if (number := field.positive_class(column)) is not None and classes[number] != "1"
    ]
    return [f"The positive class is {', '.join(named)}; --set positive=CLASS changes that."] if named else []
