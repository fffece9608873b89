"""A few lists and neighbours by title, for people to look at."""

from dataclasses import dataclass

import numpy as np

from recsys_spark.components.item_space import Space
from recsys_spark.components.model import FittedModel
from recsys_spark.data.dataset import Catalog
from recsys_spark.kernels.topn import NONE
from recsys_spark.lists.lister import Lister
from recsys_spark.lists.recipients import Recipients, recipients_of
from recsys_spark.lists.rules import Rules
from recsys_spark.methods.registry import method_named
from recsys_spark.methods.scoring import SOURCES

_USERS, _ITEMS, _PLACES = 3, 6, 6


@dataclass(frozen=True)
class SampleList:
    user: str
    liked: list[str]
    listed: list[tuple[str, str]]  # titles and sources


@dataclass(frozen=True)
class SampleNeighbors:
    item: str
    near: list[str]


def _titles(catalog: Catalog, items: np.ndarray) -> list[str]:
    return catalog.titles(items[items != NONE])


def lists(model: FittedModel, rules: Rules) -> list[SampleList]:
    catalog, scorer = model.data.catalog, method_named(model.settings.recommend.method).scorer(model)
    lister, samples = Lister.of(model, scorer, rules.items), []
    for recipient in recipients_of(model.users, None, rules).map(_some_users).first():
        user_ids, user, top, _ = next(lister.lists(recipient))
        liked = user.ratings.indices[np.argsort(-user.ratings.data, kind="stable")[:_PLACES]]
        sources = [SOURCES[source] for source in top.sources[0]]
        listed = list(zip(_titles(catalog, top.items[0, :_PLACES]), sources, strict=False))
        samples.append(SampleList(user_ids[0].as_py(), _titles(catalog, liked), listed))
    return samples


def _some_users(recipients: Recipients) -> list[Recipients]:
    """With a middling history. They come to the driver, since they are far smaller than the item arrays."""
    by_size = np.argsort(recipients.block.history.counts, kind="stable")
    return [recipients.only(np.array([row])) for row in by_size[2 * len(by_size) // 3 :][:_USERS]]


def neighbors(model: FittedModel, rules: Rules) -> list[SampleNeighbors]:
    """Of items from the most rated down to the fairly rare."""
    catalog = model.data.catalog
    by_count = catalog.most_rated(len(catalog))
    chosen = by_count[np.unique(np.geomspace(1, max(1, len(by_count) // 10), _ITEMS).astype(int)) - 1]
    return [
        SampleNeighbors(title, _titles(catalog, others))
        for items, near in Space.of(model, rules.items.allowed).nearest(chosen, _PLACES)
        for title, others in zip(_titles(catalog, items), near.columns, strict=True)
    ]
