"""The settings that are `auto`, chosen on a slice of the training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components import ease, implicit_als
from recsys_spark.components.features import Features
from recsys_spark.components.holdout import FEWEST_USERS, Holdout, Signal, hold_out
from recsys_spark.components.implicit_als import ImplicitAls
from recsys_spark.components.liking import chance_of_liking
from recsys_spark.components.links import Links
from recsys_spark.components.model import Component, FittedModel, Needs, Training
from recsys_spark.components.sweeps import Sweeps
from recsys_spark.data.history import UserFactors
from recsys_spark.kernels.arrays import F32
from recsys_spark.kernels.pairs import dense_product
from recsys_spark.kernels.solve import Ridge

_HEADS = (1500, 4000)
_INTEREST_PENALTIES = (implicit_als.USUAL_PENALTY, 60.0, 6.0)
_LINK_SHARES = (0.5, 0.1, 2.0)  # never 0, since links are the only way to the tail


@dataclass(frozen=True)
class InterestChoice(Component):
    name = "interest_choice"
    stage = "choosing the interest model's penalty"

    regularization: float

    @classmethod
    def needs(cls, model: FittedModel) -> Needs:
        return [Features]

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        return model.with_component(cls.resumed_or(_choose_interest, model, training))


@dataclass(frozen=True)
class WeightChoices(Component):
    name = "weight_choices"
    stage = "choosing the item weights' settings"

    head: int
    regularization: float
    link_share: float

    @classmethod
    def needs(cls, model: FittedModel) -> Needs:
        return [Features]

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        return model.with_component(cls.resumed_or(_choose_weights, model, training))


@dataclass(frozen=True)
class _Trial:
    option: float
    signal: Signal
    ndcg: float


def _liking(holdout: Holdout) -> np.ndarray:
    """The rating model is spared: an item's chance of being liked by anyone stands in."""
    return chance_of_liking(holdout.model.data)[holdout.items].astype(F32)


def _by_vectors(holdout: Holdout, users: np.ndarray, items: np.ndarray) -> Signal:
    scored, liking = items[holdout.items], _liking(holdout)
    return lambda batch: users[batch] @ scored.T * liking


def _by_weights(holdout: Holdout, weights: csr_matrix) -> Signal:
    strengths = holdout.model.data.stats.strengths(holdout.history.ratings)
    scored, liking = weights[:, holdout.items], _liking(holdout)
    return lambda batch: dense_product(strengths[batch], scored) * liking


def _best(holdout: Holdout, options: Sequence[float], signal_of: Callable[[float], Signal], margin: float) -> _Trial:
    """The first option is the usual one, and another must beat it by the margin."""
    trials = [_Trial(option, signal := signal_of(option), holdout.ndcg(signal)) for option in options]
    return max(trials, key=lambda trial: trial.ndcg * (margin if trial is trials[0] else 1))


def _choose_interest(whole: FittedModel) -> InterestChoice:
    holdout = hold_out(whole, split=True)
    if len(holdout.rows) < FEWEST_USERS:
        return InterestChoice(implicit_als.USUAL_PENALTY)
    model, given = holdout.model, holdout.model.settings.interest
    start = implicit_als.random_start(model.data, model.settings)

    def signal_of(penalty: float) -> Signal:
        sweeps = Sweeps(
            "trial", ImplicitAls(model.data, given.confidence, Ridge(penalty)), start, model, Training.quiet()
        )
        fit = sweeps.run(given.sweeps or implicit_als.SWEEPS)
        users = np.vstack([block.of("trial", UserFactors).factors for block in fit.users.collect()])
        return _by_vectors(holdout, users[holdout.rows], fit.state)

    # The rating model and the neighbours stand on these vectors too, so a change must be well clear of chance.
    margin = 1 + max(0.05, 2 / len(holdout.rows) ** 0.5)
    return InterestChoice(_best(holdout, _INTEREST_PENALTIES, signal_of, margin).option)


def _choose_weights(whole: FittedModel) -> WeightChoices:
    holdout, usual = hold_out(whole, split=True), ease.usual_penalty(whole.data.stats.ratings)
    if len(holdout.rows) < FEWEST_USERS:
        return WeightChoices(_HEADS[-1], usual, _LINK_SHARES[0])
    usual_of_sample = ease.usual_penalty(holdout.model.data.stats.ratings)
    weights, head = _best_weights(holdout, usual_of_sample)
    links = _by_weights(holdout, holdout.model.trained(lambda _: [Links], Training.quiet())[Links].weights)

    def with_links(share: float) -> Signal:
        return lambda batch: weights.signal(batch) + F32(share) * links(batch)

    link_share = _best(holdout, _LINK_SHARES, with_links, margin=1.005).option
    return WeightChoices(head, weights.option * usual / usual_of_sample, link_share)


def _best_weights(holdout: Holdout, usual: float) -> tuple[_Trial, int]:
    """The best penalty, and the size of the head."""
    given, catalog = holdout.model.settings.item_based, holdout.model.data.catalog
    head = catalog.most_rated(_HEADS[-1] if given.head == "auto" else given.head)
    gram = ease.head_gram(holdout.model, head)

    def among(size: int) -> Callable[[float], Signal]:
        return lambda penalty: _by_weights(holdout, ease.weights(gram, head[:size], penalty, len(catalog)))

    size = _HEADS[0] if given.head == "auto" else len(head)
    options = (
        [usual * scale for scale in (1, 1 / 3, 3, 1 / 9)] if given.regularization == "auto" else [given.regularization]
    )
    best = _best(holdout, options, among(size), margin=1.005)
    if size < len(head) and (wider := _best(holdout, [best.option], among(len(head)), 1)).ndcg > 1.01 * best.ndcg:
        return wider, len(head)
    return best, size
