import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from recsys_spark.data.cleaning import ReadRows
from recsys_spark.data.extending import extend, without_counted
from recsys_spark.data.history import UserBlock
from recsys_spark.data.interactions import IdColumn, Interactions
from recsys_spark.data.merging import ONLY_SEEN, Merging, merge

CATALOG = pa.array(list("bcd"))


def entries(users, items):
    """A value and a time for each of some pairs."""
    pairs = st.tuples(st.sampled_from(users), st.sampled_from(items))
    value_and_time = st.tuples(st.sampled_from([1.0, 2.0, 5.0, ONLY_SEEN]), st.sampled_from([1.0, 2.0, 3.0, np.nan]))
    return st.dictionaries(pairs, value_and_time, min_size=1, max_size=12)


OLD, NEW = entries("vwx", "bcd"), entries("uvwy", "abcde")


def rows_of(entries):
    users, items = (IdColumn.of(pa.chunked_array([column])) for column in zip(*entries, strict=True))
    return Interactions(users, items, *map(np.array, zip(*entries.values(), strict=True)), None)


def history_of(entries):
    return merge(rows_of(entries), Merging(False))[0].numbered(CATALOG, timed=True, positioned=False)


def rated(entries):
    return {pair: entry for pair, entry in entries.items() if not np.isnan(entry[0])}


def pairs_in(history, matrix):
    return [(history.user_ids[u].as_py(), CATALOG[i].as_py()) for u, i in zip(*matrix.nonzero(), strict=True)]


@given(OLD, NEW, st.booleans())
def test_extending_equals_updating_a_dictionary(old, new, add):
    known = {pair: entry for pair, entry in new.items() if pair[1] in CATALOG.to_pylist()}
    expected = rated(old)
    for pair, (value, time) in rated(known).items():
        old_value, old_time = expected.get(pair, (0, np.nan))
        if add:
            expected[pair] = old_value + value, np.fmax(old_time, time)
        elif not time < old_time:
            expected[pair] = value, time

    extended = extend(history_of(old), merge(rows_of(new), Merging(add))[0], CATALOG, Merging(add))

    history = extended.history
    found = zip(pairs_in(history, history.ratings), history.ratings.data, history.times, strict=True)
    np.testing.assert_equal({pair: (value, time) for pair, value, time in found}, expected)
    assert pairs_in(history, history.seen) == sorted({*old, *known} - {*expected})
    assert history.user_ids.to_pylist() == sorted({user for user, _ in [*old, *known]})
    assert history.user_ids.take(extended.changed_rows).to_pylist() == sorted({user for user, _ in rated(known)})
    assert extended.known_pairs == len(known)


@given(OLD, NEW)
def test_events_no_later_than_their_pairs_last_become_only_seen(old, new):
    last = {pair: time for pair, (_, time) in rated(old).items()}
    expected = [ONLY_SEEN if time <= last.get(pair, np.nan) else value for pair, (value, time) in new.items()]
    found = without_counted(CATALOG, (UserBlock(history_of(old)), ReadRows(rows_of(new), [], [], 0)))
    np.testing.assert_array_equal(found.rows.values, expected)
