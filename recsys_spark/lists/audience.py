"""The users of a block who are to get lists, with all that is needed of them."""

from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.blocks.base import Blocks
from recsys_spark.data import ids, requests
from recsys_spark.data.history import UserBlock
from recsys_spark.data.ids import UNKNOWN
from recsys_spark.data.interactions import Interactions
from recsys_spark.errors import InputError


@dataclass(frozen=True)
class Audience:
    block: UserBlock
    user_ids: pa.Array  # known to the block or not
    exclusions: Interactions | None = None

    def excluded(self, catalog: pa.Array) -> csr_matrix:
        """These users × items."""
        shape = len(self.user_ids), len(catalog)
        if self.exclusions is None:
            return csr_matrix(shape)
        user, item = self.exclusions.users.numbers_in(self.user_ids), self.exclusions.items.numbers_in(catalog)
        known = (user != UNKNOWN) & (item != UNKNOWN)
        return csr_matrix((np.ones(known.sum()), (user[known], item[known])), shape)


def audiences(
    users: Blocks[UserBlock], asked: Blocks[pa.Array] | None, exclusions: Blocks[Interactions] | None
) -> Blocks[Audience]:
    """Those asked for or, without that, everyone."""
    chosen = users.map(_everyone) if asked is None else users.zip(asked).map(_those_asked_for)
    return chosen if exclusions is None else chosen.zip(exclusions).map(_with_exclusions)


def require_excluded_users(
    users: Blocks[UserBlock], asked: Blocks[pa.Array] | None, exclusions: Blocks[Interactions]
) -> None:
    """A new user may have exclusions too, so those asked for count as a match."""
    known = audiences(users, asked, None).map(_known_or_asked_for)
    named, matched = requests.count_known(exclusions.map(attrgetter("users.ids")), known)
    if named and not matched:
        raise InputError(
            f"None of the {named:,} user_id(s) in rules.exclusions is in the ratings or among the "
            "users asked for. Spell the ids alike, or leave rules.exclusions out."
        )


def _everyone(block: UserBlock) -> Audience:
    return Audience(block, block.history.user_ids)


def _those_asked_for(both: tuple[UserBlock, pa.Array]) -> Audience:
    return Audience(*both)


def _with_exclusions(both: tuple[Audience, Interactions]) -> Audience:
    return replace(both[0], exclusions=both[1])


def _known_or_asked_for(audience: Audience) -> pa.Array:
    return ids.unite([audience.block.history.user_ids, audience.user_ids])[0]
