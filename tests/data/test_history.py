import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recsys_spark.components.fold_in import fold_in
from recsys_spark.data.history import History
from recsys_spark.kernels.arrays import row_of_entry
from tests.helpers import arrow, prepared, reloaded


@given(st.integers(0, 999), st.floats(0, 1))
def test_time_order_equals_a_sort_by_user_time_and_draw(seed, density):
    rng = np.random.default_rng(seed)
    ratings = sparse.csr_matrix(rng.random((9, 20)) < density)
    close = [1.8e9 + gap for gap in (0, 1e-6, 2e-6, 1e-3, 0.2, 1)]
    times = rng.choice([np.nan, -1e9, -1.5, -0.0, 0, 1e-3, 7, *close, 4e9, 4e9 + 1, 1e11], ratings.nnz)
    draws = rng.permutation(ratings.nnz) / 200
    expected = np.lexsort((draws, np.nan_to_num(times, nan=-np.inf), row_of_entry(ratings)))
    history = History(pa.array(list("abcdefghi")), ratings, sparse.csr_matrix(ratings.shape), times)
    np.testing.assert_array_equal(history.time_order(draws), expected)


EVENTS = st.lists(
    st.tuples(st.sampled_from("uv"), st.sampled_from("abc"), st.integers(1, 3), st.integers(0, 3), st.integers(0, 2)),
    min_size=1,
    max_size=15,
)


def log_of(events):
    return pd.DataFrame(events, columns=["user_id", "item_id", "rating", "timestamp", "position"])


@given(EVENTS)
def test_repeats_keep_their_own_times_through_saving_and_fold_in(events):
    log, settings = log_of(events), {"feedback": "implicit"}
    keys = ["user_id", "item_id", "timestamp", "position"]
    newer = log.assign(timestamp=log.timestamp + 10)
    model = fold_in(reloaded(prepared(log, settings, blocks=2)), arrow(newer))
    history = model.users.first().history
    found, items = history.events(), model.data.catalog.ids
    rows = history.user_ids.take(found.users).to_pylist(), items.take(found.items).to_pylist()
    table = log_of(zip(*rows, found.values.data, found.times, found.positions, strict=True))
    assert table.groupby(keys).rating.sum().to_dict() == pd.concat([log, newer]).groupby(keys).rating.sum().to_dict()


@given(EVENTS)
def test_the_latest_rating_wins_by_time_and_then_by_position(events):
    log = log_of(events)
    moment = log.timestamp * 10 + log.position
    latest = log[moment == moment.groupby([log.user_id, log.item_id]).transform("max")]
    found = prepared(log, {"feedback": "explicit", "rating_scale": [1, 3]}).users.first().history.ratings.data
    np.testing.assert_allclose(found, latest.groupby(["user_id", "item_id"]).rating.mean(), rtol=1e-6)
