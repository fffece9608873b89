"""A warm night keeps the last run's ranker and chosen settings, unless a short rehearsal finds them stale."""

from dataclasses import replace

from recsys_spark.components.features import Features
from recsys_spark.components.model import FittedModel, Training
from recsys_spark.components.validation import InterestChoice, WeightChoices
from recsys_spark.progress import log
from recsys_spark.ranking.ranker import Judged, Ranker, ranker_kind
from recsys_spark.ranking.rehearsal import rehearse

_MOST_NIGHTS = 14  # a drift too slow for one night's rehearsal to show is caught then
_MOST_GROWTH = 1.25
_FEWEST_JUDGES = 30
_STANDARD_ERRORS = 2


def with_earlier_choices(model: FittedModel, training: Training) -> FittedModel:
    warm = training.warm_start
    earlier = warm.get(ranker_kind(model)) if warm and model.settings.recommend.method == "auto" else None
    if not warm or not earlier or not earlier.figures.fitted_users:
        return model
    model = model.trained(lambda _: [Features], training)
    with training.stages("checking the last run's ranker"):
        verdict = _checked(earlier, model)
    if isinstance(verdict, str):
        log.info("The ranker and the settings are chosen afresh: %s", verdict)
        return model
    for component in filter(None, (verdict, warm.get(InterestChoice), warm.get(WeightChoices))):
        model = model.with_component(component)
    return model


def _checked(earlier: Ranker, model: FittedModel) -> Ranker | str:
    """The ranker with tonight's figures, or why it is stale."""
    nights = earlier.figures.nights_reused + 1
    if nights > _MOST_NIGHTS:
        return f"they have served {_MOST_NIGHTS} nights"
    if not 1 / _MOST_GROWTH <= model.data.stats.ratings / earlier.learned_from <= _MOST_GROWTH:
        return f"they come from {earlier.learned_from:,} ratings"
    rehearsal = rehearse(model, only_to_judge=True)
    judged = Judged.of(earlier.inputs, earlier.network, rehearsal.lessons)
    if len(judged.ours) < _FEWEST_JUDGES:
        return "there are too few users to check them on"
    if rehearsal.lessons[0].described.names != earlier.inputs:
        return "the ratings now give other signals"
    error = (judged.ours - judged.fixed).std() / len(judged.ours) ** 0.5
    if judged.lead < max(earlier.lead - _STANDARD_ERRORS * error, 0) or judged.ours.mean() < judged.chart.mean():
        return "the ranker has lost its lead on the latest rows"
    figures = judged.figures(rehearsal.kind, earlier.figures.fitted_users)
    return replace(earlier, figures=replace(figures, nights_reused=nights))
