"""What follows what in users' histories, and a factorisation that fills the gaps in those counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components import low_rank, picks
from recsys_spark.components.item_sums import ItemRows, summed_rows
from recsys_spark.components.model import Component, FittedModel, Training
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.history import UserBlock
from recsys_spark.data.timeline import Timeline
from recsys_spark.kernels import pairs
from recsys_spark.kernels.projection import leading_axes

_LINKS_KEPT, _RANK = 100, 128
_LINKS_GATHERED = 2_000_000  # for the factorisation, which gains from the weaker links too
_PAIR_BUDGET, _NARROWEST_WINDOW, _WIDEST_WINDOW = 30_000_000, 3, 10
_FADING = 0.7  # for each further event between the two
_GRAIN = 256  # as in `cooccurrence`
_BACKWARDS = 0.5  # what comes just before an item often could have come just after it


@dataclass(frozen=True)
class Transitions(Component):
    name = "transitions"
    stage = "counting what follows what"
    item_by_item = ("after",)

    after: csr_matrix  # row i has the items that come after item i
    sources: csr_matrix  # as `low_rank.as_rows` makes them; sources · targetsᵀ is the smoothed `after`
    targets: csr_matrix
    window: int

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        stats, catalog = model.data.stats, model.data.catalog
        window = int(np.clip(_PAIR_BUDGET // stats.ratings, _NARROWEST_WINDOW, _WIDEST_WINDOW))
        gathered = int(np.clip(_LINKS_GATHERED // len(catalog), _LINKS_KEPT, 10 * _LINKS_KEPT))
        finish = partial(picks.normalised, catalog.counts, gathered)
        after, head = summed_rows(model, partial(_count, stats, window), finish), low_rank.head_of(catalog)
        among = after[head][:, head]
        among = (among + _BACKWARDS * among.T).sqrt()  # the root keeps a few strong links from taking all the axes
        targets = leading_axes(lambda axes: among.T @ (among @ axes), len(head), _RANK, model.settings.seed)
        sources, targets = (low_rank.as_rows(head, vectors, len(catalog)) for vectors in (among @ targets, targets))
        return model.with_component(cls(picks.strongest(after, _LINKS_KEPT), sources, targets, window))


def _count(stats: Statistics, window: int, block: UserBlock) -> Iterator[ItemRows]:
    history = block.history
    sequences = (
        Timeline.of(history.user_ids, picks.picks_among(history.events(), stats)).latest(stats.longest_history).values
    )
    weights = np.round(_GRAIN * _FADING ** np.arange(window)) / _GRAIN
    yield ItemRows(np.arange(sequences.shape[1]), pairs.successions(sequences, weights))
