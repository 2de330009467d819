"""Which of a target's two classes is the positive one, whose F1 and probability are given."""

import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from gnnkit.core.errors import InputError
from gnnkit.data.schema import Field, Schema

_YES = {"1", "+", "yes", "y", "true", "t", "positive", "pos", "active", "present", "hit", "case", "on"}
_NO = {"0", "-", "no", "n", "false", "f", "negative", "neg", "absent", "none", "off", "other"}
_NO |= {"control", "decoy", "normal", "healthy", "benign", "ok"}
_NEGATIONS = ("not", "non", "no", "un", "in", "im", "ir", "il", "a")


def usual_positive(classes: Sequence[str], counts: Mapping[str, int]) -> int:
    """The larger number; else the class that says yes, or that the other denies; else the rarer."""
    words = [re.sub(r"(?<=\w)[\s_-]+(?=\w)", "", name.casefold()) for name in classes]
    if all(re.fullmatch(r"-?\d+", word) for word in words):
        return int(int(words[1]) > int(words[0]))
    signs = [
        (word in _YES) - (word in _NO) - 2 * any(word == prefix + other for prefix in _NEGATIONS)
        for word, other in (words, words[::-1])
    ]
    if signs[0] != signs[1]:
        return int(signs[1] > signs[0])
    return int(counts.get(classes[1], 0) <= counts.get(classes[0], 0))


def with_usual_positive(field: Field, counts: Sequence[Mapping[str, int]] = ()) -> Field:
    """`counts` has, for each column, how often each class occurs. A field that has chosen is kept."""
    if field.role != "target" or not field.vocabulary or field.positive:
        return field
    columns = zip(field.vocabulary, counts or [{}] * field.width, strict=True)
    return _with_positive(field, [usual_positive(*each) if len(each[0]) == 2 else 1 for each in columns])


def _with_positive(field: Field, numbers: Sequence[int]) -> Field:
    return replace(field, positive=None if all(numbers) else tuple(numbers))


def with_named_positive(schema: Schema, name: str) -> Schema:
    """In every target column that has this class and one other."""
    pairs = [classes for field in schema.targets for classes in field.vocabulary or () if len(classes) == 2]
    if not pairs:
        raise InputError("setting positive has no effect: no target has just two classes", about="positive")
    known = list(dict.fromkeys(each for classes in pairs for each in classes))
    meant = [name] if name in known else [each for each in known if each.casefold() == name.casefold()]
    if not meant:
        cause = f"setting positive cannot be {name!r}: the classes are {', '.join(map(repr, known))}"
        raise InputError(cause, about="positive")

    def chosen(field: Field) -> Field:
        numbers = list(field.positive or [1] * field.width)
        for column, classes in enumerate(field.vocabulary or ()):
            if len(classes) == 2 and (found := set(meant) & set(classes)):
                numbers[column] = classes.index(min(found))
        return _with_positive(field, numbers)

    return replace(schema, fields=tuple(chosen(f) if f.role == "target" else f for f in schema.fields))


def positive_names(schema: Schema) -> list[str]:
    """The positive classes of all target columns that have one, each once."""
    names = (
        classes[number]
        for field in schema.targets
        for column, classes in enumerate(field.vocabulary or ())
        if (number := field.positive_class(column)) is not None
    )
    return list(dict.fromkeys(names))
