"""Views of users' histories: the same events, weighted for different purposes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.data.dataset import Statistics
from recsys_spark.data.history import History
from recsys_spark.data.netting import STRONG
from recsys_spark.data.timeline import Timeline
from recsys_spark.kernels.arrays import F32, entry_places, keep_entries, row_of_entry, with_data
from recsys_spark.kernels.ranking import contains

_LATEST_EVENTS = 1000  # that are looked at, which bounds what one user can cost
_REACH = {"last": 0.7, "recent": 4.0}  # the number of later events that shrinks a weight by e
_REACHES_KEPT = 4
_SESSION_SHARE = 0.5  # at least, so that a cart is not lost in a long history


@dataclass(frozen=True)
class Views:
    weights: dict[str, csr_matrix]  # users × items, by the view's name. A row adds up to 1, or is empty
    totals: dict[str, np.ndarray]  # what each row added up to before
    last_times: np.ndarray  # NaN where unknown

    @classmethod
    def of(cls, history: History, stats: Statistics, rarity: np.ndarray, session: np.ndarray | None = None) -> Self:
        timeline = Timeline.of(history.user_ids, history.latest)
        events, looked_at = timeline.events, timeline.from_the_end < _LATEST_EVENTS
        values = events.values.data
        disliked = stats.is_disliked(values)
        picked = looked_at & ~disliked
        by_name = {"all": stats.strength(values) * picked, "disliked": looked_at & disliked}
        if session is not None:
            by_name["all"] = _favouring(np.isin(events.items, session), by_name["all"])
        by_name["rare"] = by_name["all"] * rarity[events.items]
        if stats.ordered:
            # Dislikes in between do not make a pick older.
            picks_before = np.append(0, np.cumsum(picked))
            end_of_user = np.repeat(events.values.indptr[1:], np.diff(events.values.indptr))
            later_picks = picks_before[end_of_user] - picks_before[end_of_user - timeline.later]
            for name, reach in _REACH.items():
                is_near = picked & (later_picks < _REACHES_KEPT * reach)
                by_name[name] = np.exp(later_picks.astype(F32) / F32(-reach)) * is_near

        if stats.events:
            every = history.events()
            strong = every.only(every.values.data >= F32(STRONG)).values
            by_name["strong"] = looked_at & contains(strong, events.users, events.items)

        weights, totals = {}, {}
        for name, by_event in by_name.items():
            view = keep_entries(with_data(events.values, by_event.astype(F32)), by_event > 0)
            if name == "disliked" and stats.implicit:
                view = history.disliked
            totals[name] = np.bincount(row_of_entry(view), view.data, len(history)).astype(F32)
            weights[name] = with_data(view, view.data / np.repeat(totals[name], np.diff(view.indptr)))
        last_times = np.full(len(history), np.nan)
        if events.times is not None:
            last_times[history.counts > 0] = events.times[timeline.from_the_end == 0]
        return cls(weights, totals, last_times)

    def by_rating(self, name: str, ratings: csr_matrix) -> np.ndarray:
        """A view's weight for each entry of the same users' ratings."""
        view, weights = self.weights[name], np.zeros(ratings.nnz, F32)
        weights[entry_places(ratings, row_of_entry(view), view.indices)] = view.data
        return weights


def _favouring(in_session: np.ndarray, weights: np.ndarray) -> np.ndarray:
    own, others = weights[in_session].sum(), weights[~in_session].sum()
    boost = max(1.0, _SESSION_SHARE / (1 - _SESSION_SHARE) * others / own) if own else 1.0
    return np.where(in_session, weights * boost, weights)
