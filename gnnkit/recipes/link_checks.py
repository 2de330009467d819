"""Refuses settings that cannot work on a link dataset."""

from gnnkit.core.errors import InputError
from gnnkit.core.spec import Settings
from gnnkit.data.dataset import Dataset
from gnnkit.data.links import hits_at
from gnnkit.recipes.catalog import ModelEntry


def check_link_settings(model: ModelEntry, dataset: Dataset, settings: Settings) -> None:
    if model.one_graph and settings.train.hide_links:
        cause = f"{model.name} is tied to the whole training graph, so train.hide_links must be false"
        raise InputError(cause, about="train.hide_links")
    if k := hits_at(settings.train.metric or dataset.schema.metric or ""):
        fewest = min(pairs.shape[-2] for pairs in dataset.split().negatives.values())
        if fewest < k:
            raise InputError(
                f"hits@{k} would be 1 for any model, since {dataset.name} ranks a link among {fewest:,} "
                "negatives; choose a smaller K, or generate it with a larger negatives_per_link",
                about="train.metric",
            )
