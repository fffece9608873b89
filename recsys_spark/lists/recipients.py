"""The users of a block who are to get lists, and what each of them may be shown."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.blocks.base import Blocks
from recsys_spark.data import ids, requests
from recsys_spark.data.history import UserBlock, Users
from recsys_spark.data.ids import UNKNOWN
from recsys_spark.data.interactions import Interactions
from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import F32, in_batches, keep_entries, offsets_of, split_by, with_data
from recsys_spark.kernels.topn import Limits
from recsys_spark.lists import matching
from recsys_spark.lists.rules import ItemRules, Rules


@dataclass(frozen=True)
class Recipients:
    block: UserBlock
    user_ids: pa.Array  # known to the block or not
    exclusions: Interactions | None = None
    candidates: Interactions | None = None
    segments: Interactions | None = None

    def batches(self, rules: ItemRules, catalog: pa.Array, at_once: int) -> Iterator[tuple[pa.Array, Users, Limits]]:
        """With their ids. They are in the order of `user_ids`, unless `rules.match` sorts them into segments."""
        everyone = Users(self.block, ids.numbers_in(self.user_ids, self.block.history.user_ids))
        exclusions, candidates = (self._matrix(pairs, catalog) for pairs in (self.exclusions, self.candidates))
        for rows, allowed in self._by_segment(rules):
            for batch in in_batches(rows, at_once):
                excluded = _hidden(everyone[batch], rules)
                if exclusions is not None:
                    excluded = excluded + exclusions[batch]
                only = None if candidates is None else candidates[batch]
                yield self.user_ids.take(batch), everyone[batch], Limits(allowed, excluded, only)

    def only(self, rows: np.ndarray) -> "Recipients":
        """These rows of the block, with nothing of the other users."""
        block = self.block.take(rows)

        def theirs(pairs: Interactions | None) -> Interactions | None:
            return None if pairs is None else pairs.take(pairs.users.numbers_in(block.history.user_ids) != UNKNOWN)

        return Recipients(
            block, block.history.user_ids, *map(theirs, (self.exclusions, self.candidates, self.segments))
        )

    def _matrix(self, pairs: Interactions | None, catalog: pa.Array) -> csr_matrix | None:
        """These users × items."""
        if pairs is None:
            return None
        user, item = pairs.users.numbers_in(self.user_ids), pairs.items.numbers_in_sorted(catalog)
        known = (user != UNKNOWN) & (item != UNKNOWN)
        return csr_matrix((np.ones(known.sum(), F32), (user[known], item[known])), (len(self.user_ids), len(catalog)))

    def _by_segment(self, rules: ItemRules) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows of users, with the items that they may be shown."""
        if self.segments is None:
            yield np.arange(len(self.user_ids)), rules.allowed
            return
        names = self.segments.items.ids.to_pylist()
        segment = matching.segment_of_each(self.segments, self.user_ids)
        without, *within = split_by(segment + 1, len(names) + 1)
        yield without, np.zeros_like(rules.allowed)
        for rows, name in zip(within, names, strict=True):
            yield rows, rules.allowed & matching.agreeing(rules.matched, name)


def _hidden(users: Users, rules: ItemRules) -> csr_matrix:
    """Of the users' own items, those that their lists must not hold."""
    known = users.rows != UNKNOWN
    if rules.allow_seen:
        hidden = users[known].history.disliked
    elif rules.hidden_since is not None:
        history = users[known].history
        recent = keep_entries(history.ratings, ~(history.entry_times < rules.hidden_since))
        hidden = with_data(recent, np.ones(recent.nnz, F32)) + abs(history.seen)
    else:
        hidden = users[known].met
    counts = np.zeros(len(users), np.int64)
    counts[known] = np.diff(hidden.indptr)
    return csr_matrix((np.ones(hidden.nnz, F32), hidden.indices, offsets_of(counts)), (len(users), hidden.shape[1]))


def recipients_of(users: Blocks[UserBlock], asked: Blocks[pa.Array] | None, rules: Rules | None) -> Blocks[Recipients]:
    """Those asked for or, without that, everyone."""
    chosen = users.map(_everyone) if asked is None else users.zip(asked).map(_those_asked_for)
    for name in ("exclusions", "candidates", "segments"):
        if rules and (pairs := getattr(rules, name)):
            chosen = chosen.zip(pairs).map(partial(_with_pairs, name))
    return chosen


def require_known_users(
    users: Blocks[UserBlock], asked: Blocks[pa.Array] | None, pairs: Blocks[Interactions], rule: str
) -> None:
    """A new user may be in a rule's table too, so those asked for count as a match."""
    known = recipients_of(users, asked, None).map(_known_or_asked_for)
    named, matched = requests.count_known(pairs.map(attrgetter("users.ids")), known)
    if named and not matched:
        raise InputError(
            f"None of the {named:,} user_id(s) in rules.{rule} is in the ratings or among the "
            f"users asked for. Spell the ids alike, or leave rules.{rule} out."
        )


def _everyone(block: UserBlock) -> Recipients:
    return Recipients(block, block.history.user_ids)


def _those_asked_for(both: tuple[UserBlock, pa.Array]) -> Recipients:
    return Recipients(*both)


def _with_pairs(name: str, both: tuple[Recipients, Interactions]) -> Recipients:
    return replace(both[0], **{name: both[1]})  # type: ignore[arg-type]


def _known_or_asked_for(recipients: Recipients) -> pa.Array:
    return ids.unite([recipients.block.history.user_ids, recipients.user_ids])[0]
