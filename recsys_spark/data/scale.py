"""What the rating column holds: ratings on some scale, or clicks and counts."""

from dataclasses import dataclass

import numpy as np

from recsys_spark.config.settings import Settings
from recsys_spark.data import markers
from recsys_spark.data.spread import Spread
from recsys_spark.errors import InputError
from recsys_spark.progress import log

_STRAY_SHARE = 0.001  # so few other values do not make a constant column a scale


@dataclass(frozen=True)
class Reading:
    """How the values are to be read. Those outside `low` to `high` are set aside."""

    implicit: bool
    low: float = -np.inf  # a negative count is a refund
    high: float = np.inf
    counted: bool = True  # false where every row is one event, whatever its value
    events: bool = False  # whether the values come from kinds of event
    unrated: float | None = None  # the marker for "seen, not rated"
    trained_scale: tuple[float, float] | None = None  # for further ratings, where the scale was only inferred

    def only_seen(self, values: np.ndarray) -> np.ndarray:
        """Which values say no more than that the user saw the item: the marker, and counts of zero."""
        marked = np.zeros(len(values), bool) if self.unrated is None else values == self.unrated
        return np.asarray(marked | (values == 0) if self.implicit else marked)


def interpret(spread: Spread | None, settings: Settings) -> Reading:
    unrated = settings.input.unrated
    if spread is None:
        if settings.feedback == "explicit":
            raise InputError(
                "feedback is 'explicit', but the ratings have no rating column. "
                "Name it with columns.rating, or set feedback = 'implicit' if the rows are clicks."
            )
        log.info("No rating column: the rows are read as clicks or views")
        return Reading(implicit=True, counted=False, unrated=unrated)
    reading = Reading(settings.feedback == "implicit", unrated=unrated)
    rated = spread.only(~reading.only_seen(spread.levels))
    if len(rated.levels) and not reading.implicit:
        reading = _on_a_scale(rated, settings)
    if reading.only_seen(spread.levels).all():
        raise nothing_rated()
    return reading


def nothing_rated() -> InputError:
    return InputError(
        "Every usable row is a count of 0 or has the value of input.unrated, so there is nothing to learn from. "
        'Check columns.rating and input.unrated, or set columns.rating = "" to read each row as a click.'
    )


def require_fit(spread: Spread, reading: Reading) -> None:
    """Further ratings may lie a little off the scale so far, but a marker must not come in that way."""
    if reading.trained_scale:
        accepted = ~reading.only_seen(spread.levels) & (spread.levels >= reading.low)
        markers.require_none_below(spread.only(accepted), *reading.trained_scale)


def _on_a_scale(spread: Spread, settings: Settings) -> Reading:
    unrated, undecided = settings.input.unrated, settings.feedback == "auto"
    low, high = settings.rating_scale or spread.robust_range()
    if not settings.rating_scale:
        if undecided and spread.looks_like_counts():
            raise InputError(
                f"The ratings look like counts: half are at most {spread.quantile(0.5):g}, but they reach "
                f"{spread.levels[-1]:g}. Set feedback = 'implicit' for counts. For ratings, set rating_scale = "
                "[lowest, highest], and input.unrated if a value means 'seen, not rated'."
            )
        markers.require_none(spread, low, high)
        usual = spread.quantile(0.5)
        if undecided and usual > 0 and spread.share(spread.levels != usual) <= _STRAY_SHARE:
            low = high = usual
    within = spread.levels[(spread.levels >= low) & (spread.levels <= high)]
    if undecided and len(within) == 1:
        log.info("Every rating is %g: the rows are read as implicit feedback", within[0])
        return Reading(True, low, high, counted=False, unrated=unrated)
    return Reading(False, low, high, unrated=unrated)
