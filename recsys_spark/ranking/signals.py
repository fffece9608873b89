"""What the ranker may know: relations between items, the views that they are applied to, and traits of items."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from recsys_spark.components import picks
from recsys_spark.components.content_weights import ContentWeights, similarity_vectors
from recsys_spark.components.cooccurrence import Cooccurrence
from recsys_spark.components.head_weights import HeadWeights
from recsys_spark.components.interest import Interest
from recsys_spark.components.liking import DAMPING, popular_now
from recsys_spark.components.low_rank import HeadVectors
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.components.rating import Rating
from recsys_spark.components.repeats import Repeats
from recsys_spark.components.smooth import Smooth
from recsys_spark.components.transitions import Transitions
from recsys_spark.components.trends import Trends
from recsys_spark.data.dataset import Statistics
from recsys_spark.kernels.arrays import F32, gram, unit_rows
from recsys_spark.kernels.lazy import lazy
from recsys_spark.ranking.relations import Factors, Links, Relation, SharedContent

_CHART_FLOOR = 1e-3  # of the top item's score


class Signal(NamedTuple):
    relation: str
    view: str
    candidates: int = 0  # how many of its best items are ranked
    rising: int = 0  # and how many of its best after weighting by the trend

    @property
    def name(self) -> str:
        return f"{self.relation} of {self.view}"


# Those of one relation stand together, so that they share its work.
SIGNALS = [
    Signal("cooccurrence", "all", 60, 30),
    Signal("cooccurrence", "rare"),
    Signal("cooccurrence", "strong", 20),
    Signal("two steps", "all"),
    Signal("ease", "all", 40),
    Signal("ease", "recent"),
    Signal("smooth", "all", 40),
    Signal("smooth cosine", "all"),
    Signal("smoothest", "all"),
    Signal("interest", "all"),
    Signal("interest", "strong"),
    Signal("after", "last", 20),
    Signal("after", "recent", 40, 20),
    Signal("smooth after", "last"),
    Signal("smooth after", "recent", 30),
    Signal("smooth after", "all"),
    Signal("content", "all"),
    Signal("content", "recent"),
    Signal("content", "strong"),
]


def learns_repeats(model: FittedModel) -> bool:
    """Whether lists may bring seen items back, and the history shows when users do."""
    return model.settings.rules.brings_back and model.data.stats.implicit and model.data.stats.ordered


def needs(model: FittedModel) -> Needs:
    stats = model.data.stats
    yield from [Repeats] * learns_repeats(model)
    yield from (Interest, ContentWeights, Cooccurrence, Smooth, HeadWeights)
    yield from [Transitions] * stats.ordered + [Trends] * stats.timed + [Rating] * (not stats.implicit)


@dataclass(frozen=True)
class Signals:
    stats: Statistics
    relations: dict[str, Relation]
    item_traits: dict[str, np.ndarray]
    rarity: np.ndarray
    chart: np.ndarray  # each item's popularity now
    by_chart: np.ndarray  # the numbers of the items that have any, in that order
    noted_times: list[float] | None  # as `Trends` has them
    rating_vectors: np.ndarray | None  # x and μ, in standard deviations from the mean rating
    repeats: Repeats | None

    @classmethod
    def of(cls, model: FittedModel, rehearsed_share: float = 1.0) -> Self:
        """Counts are scaled by `rehearsed_share`, to the size that they had in a rehearsal on a sample."""
        data, stats, chart = model.data, model.data.stats, popular_now(model).astype(F32)
        traits, rating_vectors = {"count": _logarithm(data.catalog.counts * rehearsed_share)}, None
        if stats.timed:
            traits["chart"] = np.log(chart / (chart.max() or 1) + F32(_CHART_FLOOR))
            trends, signed_in = (
                model[Trends],
                stats.ratings / (stats.ratings + stats.guests),
            )  # a rehearsal has no guests
            for half_life, counts in zip(trends.half_lives, trends.counts.T, strict=True):
                traits[f"trend {half_life:g}"] = _logarithm(counts * rehearsed_share * signed_in)
            traits["age"] = _logarithm(100 * trends.ages)
        if stats.events:
            traits["mean weight"] = np.log(data.item_means(DAMPING) / stats.mean).astype(F32)
        if not stats.implicit:
            rating = model[Rating]
            traits["mean rating"] = ((data.item_means(DAMPING) - stats.mean) / stats.deviation).astype(F32)
            rating_vectors = (np.column_stack([rating.factors, rating.mean - stats.mean]) / stats.deviation).astype(F32)
        # An item that nobody has picked is no candidate. In a rehearsal it would be one only because of a later pick.
        by_chart = np.argsort(-chart, kind="stable")[: np.count_nonzero(chart)].astype(np.int32)
        noted_times = model[Trends].times if stats.timed else None
        return cls(
            stats,
            _relations(model),
            traits,
            picks.damping(data.catalog.counts),
            chart,
            by_chart,
            noted_times,
            rating_vectors,
            model[Repeats] if learns_repeats(model) else None,
        )

    @lazy
    def root_of_chart(self) -> np.ndarray:
        return np.asarray(np.sqrt(self.chart))

    @property
    def personal(self) -> list[Signal]:
        """Those that the data allows."""
        views = ["all", "rare", *["last", "recent"] * self.stats.ordered, *["strong"] * self.stats.events]
        return [signal for signal in SIGNALS if signal.relation in self.relations and signal.view in views]


def _logarithm(counts: np.ndarray) -> np.ndarray:
    return np.log(counts + 0.3).astype(F32)


def _relations(model: FittedModel) -> dict[str, Relation]:
    counts, axes = model.data.catalog.counts, HeadVectors.of(model[Smooth].axes)
    directions = replace(axes, vectors=unit_rows(axes.vectors))
    relations: dict[str, Relation] = {
        "cooccurrence": Links.of(model[Cooccurrence].weights, counts),
        "two steps": Links.of(model[Cooccurrence].two_steps, counts),
        "ease": Links.of(model[HeadWeights].weights, counts),
        "smooth": _smoothing(axes, counts),
        "smooth cosine": Factors.of(directions, directions, counts),
        "smoothest": _smoothing(replace(axes, vectors=axes.vectors[:, : axes.vectors.shape[1] // 6]), counts),
        "interest": _interest(model[Interest], counts),
    }
    if model.data.stats.ordered:
        transitions = model[Transitions]
        sources, targets = HeadVectors.of(transitions.sources), HeadVectors.of(transitions.targets)
        relations |= {
            "after": Links.of(transitions.after, counts),
            "smooth after": Factors.of(sources, targets, counts),
        }
    # The weights favour fine columns, such as titles, whose links the other relations have found already.
    if (content := similarity_vectors(model, evenly=True)).nnz:
        relations["content"] = SharedContent(content)
    return relations


def _smoothing(axes: HeadVectors, counts: np.ndarray) -> Factors:
    """Into the normalised space, onto the axes, and back again."""
    damping = np.ones((len(axes.vectors), 1), F32)
    damping[axes.places, 0] = picks.damping(counts)
    return Factors.of(
        replace(axes, vectors=axes.vectors * damping), replace(axes, vectors=axes.vectors / damping), counts
    )


def _interest(interest: Interest, counts: np.ndarray) -> Factors:
    """Not by the user's own θ, to which a dislike is a sign of interest, but by the θ that their picks point to."""
    shared = gram(interest.factors) + interest.regularization * np.eye(interest.factors.shape[1])
    to_theta, places = (interest.factors @ np.linalg.inv(shared)).astype(F32), np.arange(len(counts), dtype=np.int32)
    return Factors.of(HeadVectors(to_theta, places), HeadVectors(interest.factors, places), counts)
