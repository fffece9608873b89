"""Newer ratings without retraining: they join the history, and their users are solved again against fixed items."""

from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter, itemgetter
from typing import Self

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.base import Source
from recsys_spark.components.model import FittedModel, UserSolver
from recsys_spark.data import cleaning, extending, ids
from recsys_spark.data.cleaning import Cleaned
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.history import UserBlock, UserFactors
from recsys_spark.data.merging import Unnumbered
from recsys_spark.data.numbering import latest_of
from recsys_spark.errors import InputError
from recsys_spark.kernels.fields import total
from recsys_spark.progress import log


@dataclass(frozen=True)
class _Counts:
    users: int
    users_without_ratings: int
    ratings: int
    seen: int
    known_pairs: int
    unknown_pairs: int
    blocks_with_other_ids: int  # which the type of the users' ids cannot hold


@dataclass(frozen=True)
class Folding:
    """The task of a fold-in."""

    solvers: dict[str, UserSolver]  # in the order of their training, so each finds the users' arrays that it stands on
    stats: Statistics
    catalog: pa.Array

    @classmethod
    def of(cls, model: FittedModel) -> Self:
        solvers = {name: solver for name, part in model.components.items() if (solver := part.user_solver(model))}
        return cls(solvers, model.data.stats, model.data.catalog.ids)

    def into(self, both: tuple[UserBlock, Unnumbered]) -> tuple[UserBlock, _Counts]:
        old, new = both
        extended = extending.extend(old.history, new, self.catalog, self.stats.merging)
        history, old_rows = extended.history, ids.numbers_in(old.history.user_ids, extended.history.user_ids)
        block, changed = UserBlock(history), UserBlock(history.take(extended.changed_rows))
        for name, solve in self.solvers.items():
            before, solved = old.of(name, UserFactors), solve(changed)
            changed = changed.with_arrays(name, solved)
            after = UserFactors.zeros(len(history), solved.factors.shape[1])
            for rows, source in ((old_rows, before), (extended.changed_rows, solved)):
                after.bias[rows], after.factors[rows] = source.bias, source.factors
            block = block.with_arrays(name, after)
        return block, _Counts(
            users=len(history),
            users_without_ratings=int(np.count_nonzero(history.counts == 0)),
            ratings=history.ratings.nnz,
            seen=history.seen.nnz,
            known_pairs=extended.known_pairs,
            unknown_pairs=new.history.pairs - extended.known_pairs,
            blocks_with_other_ids=int(not self.stats.user_kind.holds(history.user_ids)),
        )


def new_rows(model: FittedModel, ratings: Source) -> Cleaned:
    """Read as the model's own ratings were, less the events that its history has counted already."""
    stats = model.data.stats
    screened = cleaning.screen(model.users.runtime, ratings, model.settings, stats.reading(model.settings))
    if stats.implicit and stats.timed:
        uncounted = model.users.zip(screened.blocks).map(partial(extending.without_counted, model.data.catalog.ids))
        screened = replace(screened, blocks=uncounted)
    return cleaning.clean(screened, model.settings, netted=False)


def fold_in(model: FittedModel, ratings: Source) -> FittedModel:
    """`ratings` has the standard column names. Ratings of items that the model does not know are left out."""
    stats, catalog = model.data.stats, model.data.catalog.ids
    try:
        cleaned = new_rows(model, ratings)
    except cleaning.NoRows:
        log.warning("There are no new ratings")
        return model
    user_kind = stats.matching(cleaned.user_kind, cleaned.item_kind, "the new ratings")
    folding, both = Folding.of(model), model.users.zip(cleaned.blocks.map(attrgetter("kept")))
    folded, block_counts = both.map(folding.into).keep(itemgetter(1))
    counts = total(block_counts)
    if not counts.known_pairs and not counts.unknown_pairs:
        log.warning("The new ratings are all guests' or of ignored kinds, so nothing changes")
        return model
    if not counts.known_pairs:
        raise InputError(
            f"The model knows none of the items in the new ratings: its ids are like {catalog[0].as_py()!r}. "
            "Spell the ids alike, or train again if the items are new."
        )
    if counts.unknown_pairs:
        log.warning("Left out %s new rating(s) of items that the model does not know", f"{counts.unknown_pairs:,}")
    if not counts.blocks_with_other_ids:  # ids from a text file do not turn an integer column into text
        user_kind = replace(user_kind, name=stats.user_kind.name)

    stats = replace(
        stats,
        user_kind=user_kind,
        users=counts.users,
        users_without_ratings=counts.users_without_ratings,
        ratings=counts.ratings,
        seen=counts.seen,
        latest_time=latest_of([stats.latest_time, *(block.latest_time for block in cleaned.summaries)])
        if stats.timed
        else None,
    )
    still_right = {
        name: component
        for name, component in model.components.items()
        if name in folding.solvers or (component.is_stored and component.no_users(model) is None)
    }
    data = replace(model.data, stats=stats, account=cleaned.account)
    return replace(model, data=data, users=folded.map(itemgetter(0)), components=still_right)
