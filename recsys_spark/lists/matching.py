"""`rules.match`. Users with the same values in its columns form a *segment*, and share their allowed items."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks.base import Addressed, Blocks, Source
from recsys_spark.components.model import FittedModel
from recsys_spark.data import ids, requests
from recsys_spark.data.content import Categories
from recsys_spark.data.ids import UNKNOWN
from recsys_spark.data.interactions import IdColumn, Interactions
from recsys_spark.errors import InputError
from recsys_spark.io import names

_BETWEEN = "\x1f"  # the values in a segment's name


def route_segments(model: FittedModel, users: Source, matched: list[Categories]) -> Blocks[Interactions]:
    """In the blocks, a row's `items` has the name of its user's segment."""
    runtime, rule = model.users.runtime, model.settings.rules.match
    cut = partial(_by_block, runtime.blocks, len(rule))
    segments = requests.route(model.data, runtime, users, "users", cut, None).blocks.map(Interactions.joined)
    rows, *agreed = segments.map(partial(_count_agreeing, matched)).sum()
    for (ours, theirs), count, categories in zip(rule.items(), agreed, matched, strict=True):
        if rows and not count:
            raise InputError(
                f"rules.match: no user's {ours!r} is any item's {theirs!r}, which has values such as "
                f"{names.listed(categories.labels[:3].to_pylist())}. Spell the values alike."
            )
    return segments


def segment_names(columns: list[pa.Array]) -> pa.Array:
    values = (pc.utf8_lower(pc.utf8_trim_whitespace(ids.as_text(column).fill_null(""))) for column in columns)
    return pc.binary_join_element_wise(*values, _BETWEEN)


def _by_block(blocks: int, columns: int, table: pa.Table) -> Addressed[Interactions]:
    segments = segment_names([table[names.matched(place)] for place in range(columns)])
    return Interactions(IdColumn.of(table["user_id"]), IdColumn.of(pa.chunked_array([segments]))).by_block(blocks)


def _count_agreeing(matched: list[Categories], segments: Interactions) -> np.ndarray:
    """The segments, and for each column those whose value some item has."""
    segment_of_each(segments, segments.users.ids)  # refuses a user with two, before any training
    values = pc.split_pattern(segments.items.ids, _BETWEEN)
    known = (
        categories.numbers_of(pc.list_element(values, place)) != UNKNOWN for place, categories in enumerate(matched)
    )
    return np.array([len(values), *map(np.count_nonzero, known)])


def segment_of_each(segments: Interactions, user_ids: pa.Array) -> np.ndarray:
    """Places in `segments.items.ids`; UNKNOWN for a user without a row."""
    segment = np.full(len(segments.users.ids) + 1, UNKNOWN)
    segment[segments.users.places] = segments.items.places
    if len(torn := np.flatnonzero(segment[segments.users.places] != segments.items.places)):
        user_id = segments.users.ids[segments.users.places[torn[0]]].as_py()
        raise InputError(f"User {user_id[:60]!r} has rows that differ in the columns of rules.match. Keep one.")
    return np.asarray(segment[ids.numbers_in(user_ids, segments.users.ids)])


def agreeing(matched: list[Categories], segment: str) -> np.ndarray:
    """The items that have all of a segment's values. A missing value agrees with nothing."""
    values = (pa.array([value]) for value in segment.split(_BETWEEN))
    return np.asarray(
        np.all([own.having(own.numbers_of(value)[0]) for own, value in zip(matched, values, strict=False)], axis=0)
    )
