"""What `--set` may say about a link dataset."""

from typing import Any, Literal, NamedTuple

import msgspec

from gnnkit.core.errors import InputError
from gnnkit.core.names import normalise
from gnnkit.core.settings import build
from gnnkit.core.spec import Count, Positive


class LinkSettings(msgspec.Struct, frozen=True):
    link_split: tuple[Positive, Positive, Positive] | None = None  # None: the file's own, or else 85, 5, 10
    negatives: Literal["random", "hard"] = "random"
    negatives_per_link: Count | None = None  # None: 1 random one, or 500 hard ones

    def __post_init__(self) -> None:
        if self.link_split and round(sum(self.link_split), 6) not in (1, 100):
            cause = f"link_split gives the percentages for training, validation and test, not {self.shares}"
            raise InputError(f"{cause}, which do not add up to 100", about="link_split")
        if self.negatives == "hard" and (self.negatives_per_link or 0) % 2:
            cause = "each end of a link gets half of its hard negatives, so negatives_per_link must be even"
            raise InputError(cause, about="negatives_per_link")

    @property
    def shares(self) -> str:
        return ",".join(f"{share:g}" for share in self.link_split or ())


class LinkRequest(NamedTuple):
    settings: LinkSettings
    is_catalogued: bool  # the entry itself asks for just this


def asks_for_links(settings: dict[str, Any]) -> bool:
    return normalise(str(settings.get("task"))) in ("link", "links")


def take_link_settings(catalogued: dict[str, Any], changed: dict[str, Any]) -> LinkRequest | None:
    """Removes them from the entry's settings and from the user's, which then hold only the source's own."""
    is_link, was_link = asks_for_links(catalogued | changed), asks_for_links(catalogued)
    usual, given = (
        {key: each.pop(key) for key in LinkSettings.__struct_fields__ if key in each}
        for each in (catalogued, changed)
    )
    if not is_link:
        for key in given:
            raise InputError(f"setting {key} has no effect without --set task=link", about=key)
        return None
    catalogued.pop("task", None)
    changed.pop("task", None)
    settings = build(LinkSettings, usual | given)
    return LinkRequest(settings, was_link and settings == build(LinkSettings, usual))
