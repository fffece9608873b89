"""Rows by genre or category: a list for each of a user's best groups, all cut from one long ranking."""

from dataclasses import dataclass

import numpy as np

from recsys_spark.data.content import Categories
from recsys_spark.data.history import Users
from recsys_spark.kernels.arrays import F32
from recsys_spark.kernels.pairs import as_matrix, marks_of
from recsys_spark.kernels.ranking import contains
from recsys_spark.kernels.topn import NONE, Limits, Ranked, largest_by_row
from recsys_spark.methods.scoring import Scorer, TopN

_HALF_VOTE_AT = 5  # the place in the ranking


@dataclass(frozen=True)
class Grouping:
    categories: Categories
    groups: int  # for each user

    def lists(self, users: Users, ranking: TopN, n: int, limits: Limits, fallback: Scorer) -> tuple[TopN, np.ndarray]:
        """Each user's lists side by side, the best group first, and those groups. An item is in one list at most."""
        chosen, lists = self._best_groups(ranking, limits), TopN.empty(len(users), 0)
        for group in chosen.T:
            taken = marks_of(lists.items, len(limits.allowed))
            fits = contains(self.categories.members, ranking.items, group[:, None])
            fits &= ~contains(taken, np.arange(len(users))[:, None], ranking.items)
            top = TopN.side_by_side(ranking.only(fits), TopN.empty(len(users), n)).first_distinct(n)
            is_short, excluded = (top.items[:, -1] == NONE) & (group != NONE), limits.excluded + taken
            for number in np.unique(group[is_short]):
                rows, within = (
                    np.flatnonzero(is_short & (group == number)),
                    limits.allowed & self.categories.having(number),
                )
                filler = fallback.best(users[rows], n, Limits(within, excluded, limits.only).for_rows(rows))
                top.put(rows, top.for_rows(rows).filled_from(filler))
            lists = TopN.side_by_side(lists, top)
        return lists, chosen

    def _best_groups(self, ranking: TopN, limits: Limits) -> np.ndarray:
        """Each ranked item votes for its groups, by its place. The largest groups follow those that get any vote."""
        members, users = self.categories.members, len(ranking.items)
        weights = 1 / (np.arange(ranking.items.shape[1], dtype=F32) + _HALF_VOTE_AT)
        votes = as_matrix(Ranked(ranking.items, np.tile(weights, (users, 1))), members.shape[0]) @ members
        sizes = limits.allowed.astype(F32) @ members
        largest = np.argsort(-sizes, kind="stable")[: self.groups]
        slight = sizes[largest] / (sizes.sum() + 1) * weights[-1] / 2
        votes += as_matrix(Ranked(np.tile(largest, (users, 1)), np.tile(slight, (users, 1))), members.shape[1])
        return largest_by_row(votes, self.groups).columns
