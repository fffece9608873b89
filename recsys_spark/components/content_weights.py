"""How much each item column says about what people pick together. Similarity by content goes by these weights.

The rating and content models need none, since their regressions weigh each feature themselves.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.features import Features
from recsys_spark.components.model import Component, FittedModel, Needs, Training
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.history import UserBlock
from recsys_spark.data.timeline import Timeline
from recsys_spark.kernels.arrays import F32, row_of_entry, with_data
from recsys_spark.kernels.hashing import hash_text, uniform

_SAMPLED_PAIRS, _FEWEST_PAIRS = 60_000, 300
_LEAST_WEIGHT = 0.01  # they are rounded to this
_CLEAR_OF_CHANCE = 4.0  # standard errors


@dataclass(frozen=True)
class ContentWeights(Component):
    name = "content_weights"
    stage = "weighing the item columns"

    weights: dict[str, float]  # by column; empty where all count alike
    predictive: bool = True  # false if the ratings show that no column is

    @classmethod
    def needs(cls, model: FittedModel) -> Needs:
        return [Features]

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        features, stats = model[Features], model.data.stats
        if not features.features or not features.widths:
            return model.with_component(cls({}))
        sample = partial(_sample_pairs, stats, max(_SAMPLED_PAIRS / stats.ratings, 20 / stats.raters))
        pairs = np.unique(np.vstack(model.users.map(sample).collect()), axis=0)
        if len(pairs) < _FEWEST_PAIRS:
            return model.with_component(cls({}))
        pairs = np.random.default_rng(model.settings.seed).permutation(pairs)[: 2 * _SAMPLED_PAIRS]
        ends = np.cumsum([*features.widths.values()])
        worths = {
            name: _worth(features.sparse[:, end - width : end], pairs)
            for (name, width), end in zip(features.widths.items(), ends, strict=True)
        }
        if not (best := max(worths.values())):
            return model.with_component(cls({}, predictive=False))
        return model.with_component(cls({name: round((worth / best) ** 0.5, 2) for name, worth in worths.items()}))


def weighted_features(model: FittedModel, *, in_full_from: float = 1.0) -> csr_matrix:
    """Without those of the columns that say nothing, or that came after the weights were learned.

    Columns with a weight of `in_full_from` or more count alike.
    """
    features, weights = model[Features], model[ContentWeights].weights
    if not weights:
        return features.sparse
    scales = np.repeat([weights.get(name, 0) for name in features.widths], [*features.widths.values()]).astype(F32)
    kept = features.sparse[:, scales > 0]
    return with_data(kept, kept.data * np.minimum(scales[scales > 0] / F32(in_full_from), 1)[kept.indices])


def similarity_vectors(model: FittedModel, *, evenly: bool = False) -> csr_matrix:
    """Of length 1, with rare features weighing more, so that a product is the items' likeness."""
    features = weighted_features(model, in_full_from=_LEAST_WEIGHT if evenly else 1.0)
    having, row = np.bincount(features.indices, minlength=features.shape[1]), row_of_entry(features)
    values = features.data * np.log(1 + features.shape[0] / having[features.indices])
    return with_data(features, (values / np.sqrt(np.bincount(row, values**2) + 1e-12)[row]).astype(F32))


def _sample_pairs(stats: Statistics, share: float, block: UserBlock) -> np.ndarray:
    """(pairs, 2): items that a user liked one after the other, the lower number first."""
    history = block.history.take(np.flatnonzero(uniform(hash_text(block.history.user_ids), 11) < share))
    timeline = Timeline.of(history.user_ids, history.latest.only(stats.is_liked(history.ratings.data)))
    items, has_next = timeline.events.items, np.flatnonzero(timeline.from_the_end > 0)
    return np.sort(np.column_stack([items[has_next], items[has_next + 1]]), axis=1)


def _worth(features: csr_matrix, pairs: np.ndarray) -> float:
    """The slope of "picked together" on the column's likeness; 0 unless it is well clear of chance."""
    if not features.nnz:
        return 0.0
    # Weighted so that a few popular items cannot pass for a pattern.
    weights = np.bincount(pairs.ravel())[pairs].prod(axis=1) ** -0.5
    weights /= weights.sum()
    left, right = features[pairs[:, 0]], features[pairs[:, 1]]
    centre = (weights @ left + weights @ right) / 2

    def likeness(first: csr_matrix, second: csr_matrix) -> np.ndarray:
        products = first.multiply(second) @ np.ones(features.shape[1])
        return np.asarray(products - first @ centre - second @ centre + centre @ centre)

    together = likeness(left, right)
    effect, by_chance = weights @ together, likeness(left, right[np.roll(np.arange(len(pairs)), 1)]).var()
    error = np.sqrt(np.square(weights).sum() * max(by_chance, together.var()))
    return float(effect / (by_chance + together.var())) if effect > _CLEAR_OF_CHANCE * error > 0 else 0.0
