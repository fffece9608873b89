"""Items that users took close together: in time where that is known, and otherwise in a shuffled order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.item_sums import ItemRows, shrunk_similarity, summed_rows
from recsys_spark.components.model import Component, FittedModel, Training
from recsys_spark.data.history import UserBlock
from recsys_spark.kernels import pairs
from recsys_spark.kernels.hashing import hash_text

_LINKS_KEPT, _SOURCE_SHARE = 40, 0.7
_TIMED_WINDOW, _WIDEST_WINDOW, _PAIR_BUDGET = 3, 30, 40_000_000


@dataclass(frozen=True)
class Links(Component):
    name = "links"
    stage = "linking items"
    item_by_item = ("weights",)

    weights: csr_matrix
    window: int

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        stats, catalog = model.data.stats, model.data.catalog
        affordable = int(np.clip(_PAIR_BUDGET // stats.ratings, _TIMED_WINDOW, _WIDEST_WINDOW))
        window = _TIMED_WINDOW if stats.timed else affordable
        count = partial(_count_windows, hash_text(catalog.ids), window, model.settings.seed)
        finish = partial(shrunk_similarity, catalog.counts, _SOURCE_SHARE, _LINKS_KEPT)
        return model.with_component(cls(summed_rows(model, count, finish), window))


def _count_windows(item_hashes: np.ndarray, window: int, seed: int, block: UserBlock) -> Iterator[ItemRows]:
    history = block.history
    order = history.time_order(history.entry_draws(item_hashes, seed + 1))
    yield ItemRows(np.arange(len(item_hashes)), pairs.window_pairs(history.ratings, order, window))
