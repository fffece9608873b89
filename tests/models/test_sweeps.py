import numpy as np
import pandas as pd
import pytest
from recsys_spark.engine.sweeps import Diverged
from recsys_spark.models import classic

from tests.helpers import SMALL_TEXTBOOK, assert_same_lists, factors, fit, lists, movies, rated

RATINGS, ITEMS = movies()
MODELS = {"textbook": SMALL_TEXTBOOK, "default": {"model.rank": 6}}


def assert_same_model(first, second):
    for mine, theirs in zip(factors(first)[2:], factors(second)[2:], strict=True):
        np.testing.assert_allclose(mine, theirs, atol=2e-4)
    assert_same_lists(lists(first), lists(second))


@pytest.mark.parametrize("settings", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("blocks", [3, 7])
def test_blocks_and_row_order_do_not_change_the_model(settings, blocks):
    shuffled = RATINGS.sample(frac=1, random_state=0)
    assert_same_model(fit(RATINGS, settings, ITEMS), fit(shuffled, settings, ITEMS, blocks))


@pytest.mark.parametrize("settings", MODELS.values(), ids=MODELS)
def test_splitting_long_rows_does_not_change_the_model(settings):
    split = fit(RATINGS, settings | {"engine.row_cap": 30}, ITEMS, blocks=3)
    assert_same_model(fit(RATINGS, settings, ITEMS), split)
    item_blocks = split.data.engine.read(split.data.layout.packed[1])
    assert max(block["widths"].max() for block in item_blocks) <= 30 < RATINGS.item_id.value_counts().max()


def test_memory_held_does_not_grow_with_the_sweeps():
    def cells_held(sweeps):
        engine = fit(RATINGS, SMALL_TEXTBOOK | {"model.sweeps": sweeps}, blocks=2).data.engine
        return sum(name != "report" for _, name in engine._cells)

    assert cells_held(100) == cells_held(3)


def test_an_item_that_everyone_rated_and_a_user_who_rated_everything_stay_within_bounds():
    ratings, _ = movies(3000, 600, 9000)
    everyone = rated(*[(user, 0, 4.0) for user in range(1, 3001)], *[(0, item, 2.0) for item in range(1, 601)])
    plain, skewed = (
        fit(table, SMALL_TEXTBOOK | {"engine.row_cap": 500}, blocks=8).data
        for table in (ratings, pd.concat([ratings.drop(columns="timestamp"), everyone]))
    )

    def largest(data, name):
        return max(len(block[name]) for side in data.layout.packed for block in data.engine.read(side))

    # A task's memory goes with the vectors that it takes, and its time with its slots.
    assert largest(skewed, "takes") <= 1.1 * largest(plain, "takes")
    assert largest(skewed, "values") <= 2 * largest(plain, "values")


def test_values_that_are_not_finite_stop_training(monkeypatch):
    monkeypatch.setattr(classic, "START_SIZE", np.nan)
    with pytest.raises((Diverged, np.linalg.LinAlgError)):
        fit(RATINGS, SMALL_TEXTBOOK)
