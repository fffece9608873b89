from dataclasses import replace

import pytest

from recsys_spark.components import validation
from recsys_spark.kernels.fields import each_field
from recsys_spark.ranking import ranker
from recsys_spark.ranking.ranker import Ranker
from tests.helpers import fit, movies, prepared, reloaded, trained

RATINGS = movies(500, 200, 8000)[0].rename(columns={"timestamp": "position"})
SETTINGS = {"model.rank": 4, "model.sweeps": 2, "interest.sweeps": 2}
YESTERDAY = RATINGS[RATINGS.position < RATINGS.position.quantile(0.99)]


@pytest.fixture(scope="module")
def earlier():
    return reloaded(fit(YESTERDAY, SETTINGS))


def test_a_warm_night_keeps_the_ranker_and_the_choices(earlier, monkeypatch):
    monkeypatch.delattr(ranker, "learn")
    monkeypatch.delattr(validation, "_choose_interest")
    warm = trained(prepared(RATINGS, SETTINGS), start=earlier)[Ranker]
    assert warm.stored().facts["network"] == earlier[Ranker].stored().facts["network"]
    assert warm.figures.nights_reused == 1 and warm.figures.ndcg > warm.figures.chart_ndcg


@pytest.mark.parametrize(
    ("aged", "reason"),
    [
        (lambda old: replace(old, network=each_field(lambda values: -abs(values), old.network)), "lost its lead"),
        (lambda old: replace(old, figures=replace(old.figures, nights_reused=14)), "14 nights"),
        (lambda old: replace(old, learned_from=5000), "5,000 ratings"),
        (lambda old: replace(old, inputs=old.inputs[::-1]), "other signals"),
    ],
)
def test_a_stale_ranker_is_not_kept(earlier, aged, reason, caplog):
    caplog.set_level("INFO", "recsys_spark")
    start = earlier.with_component(aged(earlier[Ranker]))
    model = trained(prepared(RATINGS, SETTINGS), lambda _: [], start)
    assert reason in caplog.text
    assert not model.has(Ranker) and not model.has(validation.InterestChoice)


def test_other_settings_are_chosen_for_afresh(earlier):
    assert not trained(prepared(RATINGS, SETTINGS | {"interest.confidence": 9}), lambda _: [], earlier).has(Ranker)
