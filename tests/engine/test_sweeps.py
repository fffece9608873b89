import numpy as np
import pytest

from tests.helpers import SMALL_TEXTBOOK, assert_same_lists, factors, fit, lists, movies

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
