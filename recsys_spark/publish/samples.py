"""A few lists and neighbours by title, for people to look at."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from recsys_spark.components.item_space import Space
from recsys_spark.components.model import FittedModel
from recsys_spark.data.dataset import Catalog
from recsys_spark.kernels.topn import NONE
from recsys_spark.lists.lister import Lister
from recsys_spark.lists.recipients import Recipients, recipients_of
from recsys_spark.lists.rules import Rules
from recsys_spark.methods.registry import method_named
from recsys_spark.methods.scoring import SOURCES, TopN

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
    task = partial(_some_lists, Lister.of(model, scorer, rules.items))
    samples = []
    for user_id, liked, top in recipients_of(model.users, None, rules).map(task).first():
        sources = [SOURCES[source] for source in top.sources[0]]
        listed = list(zip(_titles(catalog, top.items[0, :_PLACES]), sources, strict=False))
        samples.append(SampleList(user_id, _titles(catalog, liked), listed))
    return samples


def _some_lists(lister: Lister, recipients: Recipients) -> list[tuple[str, np.ndarray, TopN]]:
    """Of users with a middling history."""
    history = recipients.block.history
    by_size, samples = np.argsort(history.counts, kind="stable"), []
    for row in by_size[2 * len(by_size) // 3 :][:_USERS]:
        _, user, top, _ = next(lister.lists(replace(recipients, user_ids=history.user_ids.take([row]))))
        liked = user.ratings.indices[np.argsort(-user.ratings.data, kind="stable")[:_PLACES]]
        samples.append((history.user_ids[row].as_py(), liked, top))
    return samples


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
