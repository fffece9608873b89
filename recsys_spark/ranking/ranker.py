"""The ranker: learned by rehearsal or, with too little to learn from, a few fixed weights."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Self

import numpy as np

from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.components.features import Features
from recsys_spark.components.model import Component, FittedModel, Needs, Stored, Training
from recsys_spark.kernels.arrays import F32
from recsys_spark.kernels.network import Examples, Network, learn
from recsys_spark.kernels.ranking import ideal_gain, list_metrics
from recsys_spark.kernels.topn import NONE, best_of
from recsys_spark.ranking.evidence import Described
from recsys_spark.ranking.rehearsal import JUDGED_AT, Lesson, rehearse
from recsys_spark.ranking.signals import learns_repeats

_FEWEST_EXAMPLES = 100
_MOST_TRIES, _EXAMPLES_IN_ALL_TRIES = 3, 12_000  # on few examples, one network owes much to its random start
# Rounded from what rankers learned on the training rows of several public logs.
FIXED_WEIGHTS = {
    "cooccurrence of all, beside the best": 0.5,
    "ease of all, beside the best": 0.5,
    "smoothest of all, beside the best": 0.5,
    "interest of all, beside the best": 1.0,
    "after of last, beside the best": 0.5,
    "smooth after of recent, beside the best": 1.0,
    "content of all, beside the best": 1.0,
    "count": 0.1,
    "chart": 1.0,
    "predicted rating": 0.7,
    "cooccurrence of strong, beside the best": 0.5,
    "own habit": 2.0,
    "own share of occasions": 2.0,
}
FIXED_RANKER = list(FIXED_WEIGHTS), Network.only_linear(np.array([*FIXED_WEIGHTS.values()]))


@dataclass(frozen=True)
class RehearsalFigures:
    """nDCG@10 on users whom the ranker was not fitted to; None if there are none."""

    cut: str  # "time", "last", "random" or "none"
    fitted_users: int  # 0 if the weights are the fixed ones
    judged_users: int
    ndcg: float | None
    chart_ndcg: float | None
    nights_reused: int = 0  # since the ranker was learned


@dataclass(frozen=True)
class Ranker(Component):
    name = "ranker"
    stage = "rehearsing on earlier rows"

    inputs: list[str]
    network: Network
    rehearsed_share: float
    figures: RehearsalFigures
    learned_from: int  # ratings
    lead: float  # in nDCG over the fixed weights, when it was learned

    @classmethod
    def needs(cls, model: FittedModel) -> Needs:
        return [Features]

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        return model.with_component(cls.resumed_or(cls._learned, model, training))

    @classmethod
    def _learned(cls, model: FittedModel) -> Self:
        rehearsal = rehearse(model)
        lessons = rehearsal.lessons
        inputs, network = FIXED_RANKER
        fitted = sum(int(np.count_nonzero(_teach(lesson))) for lesson in lessons)
        if fitted >= _FEWEST_EXAMPLES:
            inputs = lessons[0].described.names
            start = np.array([FIXED_WEIGHTS.get(name, 0) for name in inputs])
            examples, tries = _examples(lessons), int(np.clip(_EXAMPLES_IN_ALL_TRIES // fitted, 1, _MOST_TRIES))
            seeds = [model.settings.seed + turn for turn in range(tries)]
            network = Network.mean_of(LocalRuntime().run(partial(learn, examples, start), seeds))
        judged = Judged.of(inputs, network, lessons)
        figures = judged.figures(rehearsal.kind, fitted * (fitted >= _FEWEST_EXAMPLES))
        return cls(inputs, network, rehearsal.share, figures, model.data.stats.ratings, judged.lead)

    def scores(self, described: Described) -> np.ndarray:
        return _scores(self.inputs, self.network, described)

    def slopes(self, described: Described) -> np.ndarray:
        return _reading(self.inputs, self.network, described.names).slopes(described.inputs)

    def stored(self) -> Stored:
        weights = {name: values.tolist() for name, values in vars(self.network).items()}
        network = {"inputs": self.inputs, **weights}
        facts = {"rehearsed_share": self.rehearsed_share, "learned_from": self.learned_from, "lead": self.lead}
        return Stored({}, {"network": network, "rehearsal": asdict(self.figures), **facts})

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        weights = dict(stored.facts["network"])
        inputs = weights.pop("inputs")
        arrays = {name: np.array(values, F32) for name, values in weights.items()}
        network = Network(**arrays | {"hidden": arrays["hidden"].reshape(-1, len(inputs))})
        facts, figures = stored.facts, RehearsalFigures(**stored.facts["rehearsal"])
        return cls(inputs, network, facts["rehearsed_share"], figures, facts["learned_from"], facts["lead"])


@dataclass(frozen=True)
class RepeatRanker(Ranker):
    """For lists that may hold seen items. A model may have both rankers."""

    name = "repeat_ranker"


def ranker_kind(model: FittedModel) -> type[Ranker]:
    return RepeatRanker if learns_repeats(model) else Ranker


def _reading(inputs: list[str], network: Network, offered: list[str]) -> Network:
    """The network for the inputs that are offered. One that it does not know gets no weight."""
    placing = (np.array(inputs)[:, None] == np.array(offered)).astype(F32)
    return Network(network.linear @ placing, network.hidden @ placing, network.bias, network.output)


def _scores(inputs: list[str], network: Network, described: Described) -> np.ndarray:
    return np.asarray(_reading(inputs, network, described.names).scores(described.inputs) + described.offsets)


def _teach(lesson: Lesson) -> np.ndarray:
    """The users who can be learned from. Newcomers get the chart, so the ranker need not suit them."""
    return np.asarray(lesson.hits.any(axis=1) & ~lesson.judges & ~lesson.newcomers)


def _examples(lessons: list[Lesson]) -> Examples:
    users = sum(int(np.count_nonzero(_teach(lesson))) for lesson in lessons)
    shape, features = (users, max(lesson.hits.shape[1] for lesson in lessons)), len(lessons[0].described.names)
    examples, first = Examples(np.zeros((*shape, features), F32), np.full(shape, -np.inf, F32), np.zeros(shape, F32)), 0
    for lesson in lessons:
        rows = np.flatnonzero(_teach(lesson))
        at = slice(first, first + len(rows)), slice(lesson.hits.shape[1])
        examples.inputs[at] = np.moveaxis(lesson.described.inputs[:, rows], 0, 2)
        gains = lesson.hits[rows] / ideal_gain(lesson.likes[rows, None], JUDGED_AT)  # as in nDCG
        examples.offsets[at], examples.gains[at] = lesson.described.offsets[rows], gains
        first += len(rows)
    examples.gains[:] /= examples.gains.sum() / users
    return examples


@dataclass(frozen=True)
class Judged:
    """nDCG@10 for each user whom no ranker is fitted to."""

    ours: np.ndarray
    fixed: np.ndarray  # with the fixed weights
    chart: np.ndarray

    @classmethod
    def of(cls, inputs: list[str], network: Network, lessons: list[Lesson]) -> Self:
        def ndcg(hits_of: Callable[[Lesson], np.ndarray]) -> np.ndarray:
            found = (list_metrics(hits_of(one), one.likes[one.judges], JUDGED_AT)["ndcg"] for one in lessons)
            return np.concatenate([np.empty(0), *found])

        ours, fixed = (ndcg(partial(_hits_of_judges, *ranker)) for ranker in ((inputs, network), FIXED_RANKER))
        return cls(ours, fixed, ndcg(lambda lesson: lesson.chart_hits[lesson.judges]))

    @property
    def lead(self) -> float:
        return round(float((self.ours - self.fixed).sum() / max(len(self.ours), 1)), 4)

    def figures(self, cut: str, fitted_users: int) -> RehearsalFigures:
        ours, chart = (round(float(values.mean()), 4) if len(values) else None for values in (self.ours, self.chart))
        return RehearsalFigures(cut, fitted_users, len(self.ours), ours, chart)


def _hits_of_judges(inputs: list[str], network: Network, lesson: Lesson) -> np.ndarray:
    rows, all_users = lesson.judges, lesson.described
    if not rows.any():
        return lesson.chart_hits[rows]
    described = Described(all_users.items[rows], all_users.names, all_users.inputs[:, rows], all_users.offsets[rows])
    scores = _scores(inputs, network, described)
    best = best_of(np.arange(scores.shape[1], dtype=np.int32), scores, JUDGED_AT).columns
    hits = np.take_along_axis(lesson.hits[rows], best, axis=1) & (best != NONE)
    return np.where(lesson.newcomers[rows, None], lesson.chart_hits[rows], hits)  # newcomers as in a real run
