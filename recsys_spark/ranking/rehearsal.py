"""A rehearsal: build the signals from a log's past, find users' candidates, and see which of them were liked next.

It runs in the driver, on all ratings if they are few and otherwise on a sample of the users.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.components import holdout, implicit_als
from recsys_spark.components.model import FittedModel, Training
from recsys_spark.components.rating import is_self_tuning
from recsys_spark.data.history import History, Users
from recsys_spark.kernels.arrays import F32, in_batches, with_data
from recsys_spark.kernels.hashing import hash_text, uniform
from recsys_spark.kernels.ranking import contains
from recsys_spark.kernels.topn import best_in_order
from recsys_spark.ranking import signals
from recsys_spark.ranking.cuts import Cut, cuts
from recsys_spark.ranking.evidence import USERS_AT_ONCE, Described, Evidence
from recsys_spark.ranking.signals import Signals

JUDGED_AT = 10
_MOST_USERS = 20_000  # over all cuts
_FEWEST_CUTS, _RATINGS_IN_ALL_CUTS = 2, 1_500_000
_CUTS, _CUTS_FOR_TRENDS, _RATINGS_FOR_TRENDS = 4, 8, 20_000  # each cut shows just one chart, so trends need many
_JUDGING_SHARE = 0.15
_SCALE_STEPS = 4096


@dataclass(frozen=True)
class Lesson:
    """A batch of users at one cut."""

    described: Described
    hits: np.ndarray  # (users, places)
    likes: np.ndarray  # how many items each went on to like, among the candidates or not
    chart_hits: np.ndarray  # (users, JUDGED_AT)
    newcomers: np.ndarray  # which users had no past
    judges: np.ndarray  # which users are kept from the ranker, to measure it


@dataclass(frozen=True)
class Rehearsal:
    kind: str
    share: float  # of the ratings that were in the sample
    lessons: list[Lesson]


def rehearse(model: FittedModel, *, only_to_judge: bool = False) -> Rehearsal:
    """The model must have its features. To judge a ranker takes only the latest cut, and only the judges."""
    sample = holdout.sample_of(model)
    share = sample.ratings.nnz / model.data.stats.ratings
    model, sample = _on_a_unit_scale(*holdout.narrowed(model, sample))
    stats = model.data.stats
    useful = _CUTS_FOR_TRENDS if stats.timed and stats.ratings >= _RATINGS_FOR_TRENDS else _CUTS
    affordable = 1 if only_to_judge else max(_RATINGS_IN_ALL_CUTS // max(sample.ratings.nnz, 1), _FEWEST_CUTS)
    made = cuts(sample, stats, min(useful, affordable), model.settings.seed, repeats=signals.learns_repeats(model))
    if not made:
        return Rehearsal("none", 1.0, [])
    by_cut = LocalRuntime().run(partial(lessons_of, model, _MOST_USERS // len(made), only_judges=only_to_judge), made)
    return Rehearsal(made[0].kind, share, [one for some in by_cut for one in some])


def _on_a_unit_scale(model: FittedModel, sample: History) -> tuple[FittedModel, History]:
    """Learning magnifies rounding errors. So ratings that differ only in their scale must be the very same numbers."""
    stats = model.data.stats
    if stats.implicit or stats.high == stats.low or not is_self_tuning(model.settings):  # a fixed λ has a scale
        return model, sample

    def scaled(ratings: np.ndarray) -> np.ndarray:
        shares = (ratings.astype(np.float64) - stats.low) / (stats.high - stats.low)
        return np.asarray(np.round(shares * _SCALE_STEPS) / _SCALE_STEPS, F32)

    unit = replace(stats, low=0.0, high=1.0, liked=float(scaled(np.array(stats.liked))))
    sample = replace(sample, ratings=with_data(sample.ratings, scaled(sample.ratings.data)))
    return replace(model, data=replace(model.data, stats=unit)), sample


def lessons_of(whole: FittedModel, most_users: int, cut: Cut, *, only_judges: bool = False) -> list[Lesson]:
    """Nothing that was learned or chosen from the whole log is used, since that has seen what came next."""
    settings = whole.settings
    if settings.interest.regularization == "auto":
        settings = replace(settings, interest=replace(settings.interest, regularization=implicit_als.USUAL_PENALTY))
    model = holdout.model_of(cut.past, replace(whole, settings=settings), blocks=1)
    model = model.trained(signals.needs, Training.quiet())
    known, block, hashes = Signals.of(model), model.users.first(), hash_text(cut.past.user_ids)

    likes = np.diff(cut.wanted.indptr)
    judges, lessons = uniform(hashes, settings.seed + 9) < _JUDGING_SHARE, []
    rows = np.flatnonzero(likes * judges if only_judges else likes)
    rows = rows[np.argsort(uniform(hashes[rows], settings.seed + 8))[:most_users]]
    for batch in in_batches(rows, USERS_AT_ONCE):
        evidence = Evidence(known, Users(block, batch))
        described = evidence.describe(evidence.usual)
        chart = best_in_order(known.by_chart, known.chart, JUDGED_AT, evidence.own_limits.excluded).columns
        hits, chart_hits = (
            contains(cut.wanted[batch], np.arange(len(batch))[:, None], items) for items in (described.items, chart)
        )
        lessons.append(Lesson(described, hits, likes[batch], chart_hits, cut.past.counts[batch] == 0, judges[batch]))
    return lessons
