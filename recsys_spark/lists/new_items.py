"""The places that `recommend.new_item_share` keeps for items without ratings."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys_spark.components.liking import popular_now
from recsys_spark.components.model import FittedModel
from recsys_spark.components.new_item_links import NewItemLinks
from recsys_spark.data.history import Users
from recsys_spark.kernels.topn import NONE, Limits
from recsys_spark.methods.item_based import ItemBased
from recsys_spark.methods.scorers import SameForAll
from recsys_spark.methods.scoring import NEW_ITEM, TopN


@dataclass(frozen=True)
class ByContent(ItemBased):
    source = NEW_ITEM


@dataclass(frozen=True)
class NewItemPlaces:
    share: float
    is_new: np.ndarray
    personal: ByContent
    for_anyone: SameForAll  # by the popularity of the items that a new one is like

    @classmethod
    def of(cls, model: FittedModel) -> Self:
        links, data = model[NewItemLinks], model.data
        for_anyone = SameForAll(NEW_ITEM, links.carried_over(popular_now(model)))
        return cls(
            model.settings.recommend.new_item_share,
            data.catalog.counts == 0,
            ByContent(data.stats, links.weights.T.tocsr()),
            for_anyone,
        )

    def woven_into(self, top: TopN, users: Users, limits: Limits, draws: np.ndarray) -> TopN:
        """The new items are spread evenly, and end the list. A user's draw rounds their number up or down."""
        n = top.items.shape[1]
        counts = np.floor(round(n * self.share, 6) + draws)[:, None]
        most = max(int(counts.max(initial=0)), 1)
        new = self.personal.best_or(self.for_anyone, users, most, limits._replace(allowed=limits.allowed & self.is_new))
        turn = np.arange(most)
        usual_before = (np.ceil((turn + 1) * n / np.maximum(counts, 1)) - 1 - turn).astype(int).clip(0, n - 1)
        # They take the score of the item that they displace, since their own is on another scale.
        scores = np.take_along_axis(top.scores, usual_before, axis=1)
        new = new.only(turn < counts)._replace(scores=np.where(np.isfinite(scores), scores, np.float32(0)))
        turns = np.hstack([np.tile(np.arange(n), (len(users), 1)), usual_before - 0.5])
        woven = TopN.side_by_side(top, new).at(np.argsort(turns, axis=1, kind="stable")).first_distinct(n)
        return woven._replace(
            scores=np.where(woven.items == NONE, -np.inf, np.minimum.accumulate(woven.scores, axis=1))
        )
