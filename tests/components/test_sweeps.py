import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recsys_spark.components import checkpoints, classic
from recsys_spark.components.checkpoints import Checkpoints
from recsys_spark.components.implicit_als import ImplicitAls
from recsys_spark.components.interest import Interest
from recsys_spark.components.model import Training
from recsys_spark.components.rating import Rating
from recsys_spark.components.sweeps import Diverged, pack_ratings
from recsys_spark.components.variational import Variational
from recsys_spark.io.storage import Folder
from recsys_spark.kernels.fields import each_field
from recsys_spark.progress import Stages
from tests.helpers import SMALL_TEXTBOOK, assert_same_lists, factors, fit, lists, movies, prepared, rated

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
def test_memory_does_not_grow_with_the_sweeps(settings):
    ratings, _ = movies(150, 1500, 9000)  # so that one copy of the item vectors outweighs Python's own caches

    def bytes_held_and_at_peak(sweeps):
        chosen = {"model.sweeps": sweeps, "model.tolerance": 0, "model.rank": 32, "interest.regularization": 20}
        model = prepared(ratings, settings | chosen).trained(Rating.needs, Training())
        gc.collect()
        tracemalloc.start()
        try:
            model = model.trained(lambda _: [Rating], Training(Stages(quiet=True)))
            gc.collect()
            assert len(model[Rating].costs) == sweeps
            return np.array(tracemalloc.get_traced_memory()), model[Rating].factors.nbytes
        finally:
            tracemalloc.stop()

    bytes_held_and_at_peak(3)  # fills the libraries' own caches
    (few, _), (many, one_copy) = bytes_held_and_at_peak(3), bytes_held_and_at_peak(60)
    # Every allocation counts. Keeping even the item vectors of each sweep would add 57 copies.
    held, peak = (many - few) / one_copy
    assert held < 1
    assert peak < 5  # later sweeps hold a step with momentum, and one that was refused


def test_an_item_that_everyone_rated_and_a_user_who_rated_everything_stay_within_bounds():
    ratings, _ = movies(3000, 600, 9000)
    everyone = rated(*[(user, 0, 4.0) for user in range(1, 3001)], *[(0, item, 2.0) for item in range(1, 601)])
    plain, skewed = (
        fit(table, SMALL_TEXTBOOK, blocks=8)
        for table in (ratings, pd.concat([ratings.drop(columns="timestamp"), everyone]))
    )

    def largest(model, size):
        return max(size(pack_ratings(block).tiles) for block in model.users.collect())

    # A task's memory goes with the vectors that it takes, and its time with its slots.
    assert largest(skewed, lambda tiles: tiles.width) <= 1.1 * largest(plain, lambda tiles: tiles.width)
    assert largest(skewed, lambda tiles: len(tiles.values)) <= 2 * largest(plain, lambda tiles: len(tiles.values))


def test_values_that_are_not_finite_stop_training(monkeypatch):
    monkeypatch.setattr(classic, "START_SIZE", np.nan)
    with pytest.raises((Diverged, np.linalg.LinAlgError)):
        fit(RATINGS, SMALL_TEXTBOOK)


EIGHT_SWEEPS = {"model": {"rank": 6, "sweeps": 8, "tolerance": 0}, "interest": {"sweeps": 8, "regularization": 5}}
OBJECTIVES = {
    "classic": (classic.Classic, Rating, EIGHT_SWEEPS | {"model.regularization": 2.0}),
    "interest": (ImplicitAls, Interest, EIGHT_SWEEPS),
    "variational": (Variational, Rating, EIGHT_SWEEPS),
}


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("stretch", [6, 1000])
def test_the_cost_never_rises_under_steps_that_are_far_too_long(monkeypatch, name, stretch):
    objective, component, settings = OBJECTIVES[name]
    step, cost, tried = objective.step, objective.cost, []

    def too_far(start, end):
        return start + stretch * (end - start)

    def long_step(self, state, sums):
        stepped = step(self, state, sums)
        if objective is not Variational:
            return too_far(state, stepped)
        return replace(stepped, mean=too_far(state.mean, stepped.mean))  # variances must stay positive

    model = prepared(RATINGS, settings, ITEMS, blocks=2).trained(component.needs, Training())
    monkeypatch.setattr(objective, "step", long_step)
    monkeypatch.setattr(objective, "cost", lambda *arguments: tried.append(cost(*arguments)) or tried[-1])
    costs = np.array(model.trained(lambda _: [component], Training())[component].costs)

    assert len(costs) == 8
    assert np.isfinite(costs).all()
    assert costs[0] <= tried[0]
    assert (np.diff(costs) <= 1e-6 * costs[1:]).all()
    assert not (np.diff(tried) <= 1e-3 * np.abs(tried[1:])).all(), "no step was too long"
    if stretch < 8:  # the guard's shortest step is then a good one
        assert costs[-1] < costs[0]


class Interruption(Exception):
    pass


class InterruptedStages(Stages):
    def __init__(self, fatal_cost):
        super().__init__()
        self.fatal_cost = fatal_cost

    def sweep(self, sweep, most, cost):
        if cost == self.fatal_cost:
            raise Interruption


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("sweep", [2, 6, 8])
def test_a_resumed_fit_equals_an_uninterrupted_one(monkeypatch, tmp_path, name, sweep):
    monkeypatch.setattr(checkpoints, "_WORK_FOR_EACH_WRITE", 0)
    _, component, settings = OBJECTIVES[name]
    model = prepared(RATINGS, settings, ITEMS, blocks=2).trained(component.needs, Training())
    folder, whole = Folder.at(str(tmp_path), None), model.trained(lambda _: [component], Training())

    with pytest.raises(Interruption):
        model.trained(
            lambda _: [component], Training(InterruptedStages(whole[component].costs[sweep - 1]), Checkpoints(folder))
        )
    retry = Training(checkpoints=Checkpoints(folder))
    resumed = model.trained(lambda _: [component], retry)

    assert retry.checkpoints.resumed_steps == sweep - 1
    assert resumed[component].costs == whole[component].costs
    np.testing.assert_array_equal(resumed[component].factors, whole[component].factors)
    np.testing.assert_array_equal(resumed[component].mean, whole[component].mean)
    for mine, theirs in zip(resumed.users.collect(), whole.users.collect(), strict=True):
        each_field(np.testing.assert_array_equal, mine.arrays[component.name], theirs.arrays[component.name])
