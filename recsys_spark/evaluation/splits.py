"""Holding ratings out. Rows are divided before anything is merged, counted or learned."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.base import Blocks, Runtime, Source
from recsys_spark.components.model import FittedModel
from recsys_spark.config.settings import Settings
from recsys_spark.data import cleaning, ids, requests
from recsys_spark.data.cleaning import Divide, ReadRows, Screened
from recsys_spark.data.interactions import Interactions
from recsys_spark.data.items import ItemTable
from recsys_spark.data.merging import Unnumbered
from recsys_spark.data.numbering import number_items
from recsys_spark.data.visits import is_guest
from recsys_spark.errors import InputError
from recsys_spark.kernels.hashing import pair_draws

_SAMPLED_TIMES = 200_000


@dataclass(frozen=True)
class Split:
    name: str
    model: FittedModel  # of the training rows, with nothing trained yet
    test: Blocks[Unnumbered]

    def share_of_new_users(self) -> float:
        users, known = requests.count_known(self.test.map(_tested_users), self.model.users.map(requests.rater_ids))
        return (users - known) / max(users, 1)


def _tested_users(test: Unnumbered) -> pa.Array:
    return test.history.user_ids.take(np.flatnonzero(test.history.counts))


def split(
    runtime: Runtime, ratings: Source, test: "Source | None", items: ItemTable | None, settings: Settings
) -> Split:
    screened = cleaning.screen(runtime, ratings, settings)
    name, divide = ("given", None) if test is not None else _divider(screened, settings)
    cleaned = cleaning.clean(screened, settings, divide)
    if not cleaned.ratings:
        raise InputError(f"The {name} split leaves no ratings to train on. Lower evaluate.test_share.")
    model = FittedModel(*number_items(cleaned, items, settings), settings)
    if test is None:
        return Split(name, model, cleaned.blocks.map(attrgetter("held_out")))
    stats = model.data.stats
    tested = cleaning.clean(cleaning.screen(runtime, test, settings, stats.reading(settings)), settings)
    stats.matching(tested.user_kind, tested.item_kind, "the test ratings")
    return Split(name, model, tested.blocks.map(attrgetter("kept")))


def _divider(screened: Screened, settings: Settings) -> tuple[str, Divide]:
    name, share, seed = settings.evaluate.split, settings.evaluate.test_share, settings.seed
    if name != "random":
        sampled = screened.blocks.map(partial(_sample_times, _SAMPLED_TIMES / screened.rows, seed))
        times = np.sort(np.concatenate(sampled.collect()))
        timed = len(times) > 0 and times[0] < times[-1]
        if timed and name != "last":
            # Rows of one moment stay together, and each side gets some.
            cut = min(times[int((1 - share) * (len(times) - 1))], times[times < times[-1]][-1])
            return "time", partial(_after, cut)
        if timed or (name != "time" and screened.blocks.map(_has_positions).sum()):
            return "last", partial(_last_of_each_user, seed)
        if name != "auto":
            needed = "differing timestamps" + " or a position column" * (name == "last")
            raise InputError(f"evaluate.split = '{name}' needs {needed}. Set columns.timestamp, or use 'random'.")
    return "random", partial(_at_random, share, seed)


def _draws(rows: Interactions, seed: int) -> np.ndarray:
    return pair_draws(rows.users.hashes(), rows.items.hashes(), seed)


def _times(rows: Interactions) -> np.ndarray:
    return np.full(len(rows), np.nan) if rows.times is None else rows.times


def _has_positions(block: ReadRows) -> int:
    return int(block.rows.positions is not None and np.isfinite(block.rows.positions).any())


def _is_rated(rows: Interactions) -> np.ndarray:
    assert rows.values is not None
    return np.asarray(~np.isnan(rows.values) & ~is_guest(rows))


def _sample_times(share: float, seed: int, block: ReadRows) -> np.ndarray:
    times = _times(block.rows)[(_draws(block.rows, seed) < share) & _is_rated(block.rows)]
    return np.asarray(times[np.isfinite(times)])


def _at_random(share: float, seed: int, rows: Interactions) -> np.ndarray:
    return _draws(rows, seed) < share


def _after(cut: float, rows: Interactions) -> np.ndarray:
    return _times(rows) > cut


def _last_of_each_user(seed: int, rows: Interactions) -> np.ndarray:
    """The last rated item of each user who has rated another."""
    user, item, rated = rows.users.places, rows.items.places, _is_rated(rows)
    keys = [np.nan_to_num(key, nan=-np.inf) for key in (rows.positions, rows.times) if key is not None]
    order = np.lexsort((_draws(rows, seed), *keys, user))
    order = order[rated[order]]
    last = order[np.diff(user[order], append=-1) != 0]
    last_item = np.full(len(rows.users.ids), ids.UNKNOWN, item.dtype)
    last_item[user[last]] = item[last]
    held = item == last_item[user]
    has_another = np.bincount(user[rated & ~held], minlength=len(last_item)) > 0
    return np.asarray(held & has_another[user])
