"""Values that look like a marker for "seen, not rated". They are never guessed at: the run stops and asks."""

import numpy as np

from recsys_spark.data.spread import Spread
from recsys_spark.errors import InputError

_COMMON_SHARE, _COMMON_ROWS = 0.01, 3  # anything rarer is a stray
_FAR = 3  # times the size of the scale
_PILE_SHARE, _LARGE_PILE_SHARE = 0.05, 0.4
# How many times more common 0 may be than the lowest ratings: on most scales, and where ratings gather at the ends.
_PILE, _PILE_AT_ENDS = 2, 5


def require_none(spread: Spread, low: float, high: float) -> None:
    """Refuse a marker on the scale from `low` to `high`. Values off it are set aside and counted anyway."""
    on_scale = spread.only((spread.levels >= low) & (spread.levels <= high))
    common = _common(on_scale)
    for value in (*common[:1], *common[-1:]):
        others = on_scale.only(on_scale.levels != value)
        if len(others.levels) > 1 and _is_marker(value, on_scale.share(on_scale.levels == value), others):
            others_low, others_high = others.robust_range()
            scale = f"rating_scale = [{min(value, others_low):g}, {max(value, others_high):g}]"
            raise _ambiguous(spread, value, f"the others run from {others_low:g} to {others_high:g}", f"set {scale}")


def require_none_below(spread: Spread, low: float, high: float) -> None:
    """For further ratings, which must go with a model whose own ran from `low` to `high`."""
    for value in _common(spread):
        if value <= 0 <= low and value < low:
            fix = f"train with rating_scale = [{value:g}, {high:g}]"
            raise _ambiguous(spread, value, f"the training ratings run from {low:g} to {high:g}", fix)


def _common(spread: Spread) -> np.ndarray:
    return np.asarray(spread.levels[spread.counts >= max(_COMMON_ROWS, _COMMON_SHARE * spread.counts.sum())])


def _is_marker(value: float, share: float, others: Spread) -> bool:
    low, high = others.robust_range()
    distance = max(low - value, value - high)
    if distance > _FAR * max(high - low, abs(low), abs(high)):
        return True
    below = others.levels < value
    if value > 0 or others.share(below) >= _COMMON_SHARE or others.share(others.levels < 0) >= _COMMON_SHARE:
        return False
    above = others.only(~below & (others.levels >= 0))
    if len(above.levels) < 3:  # thumbs, with or without a middle
        return False
    if value < 0:  # no scale has just one negative value
        return True
    five_stars = above.levels[-1] == 5 and bool((above.levels % 0.5 == 0).all())
    return five_stars or _zeros_pile_up(share, above)


def _zeros_pile_up(share: float, above: Spread) -> bool:
    """Whether zeros are far more common than the shape of the ratings above them would have it."""
    top = above.levels[-1]
    step = max(top / 10, above.levels[0])
    steps = np.ceil((above.levels / step).round(6)).astype(int)
    shares = np.bincount(steps, above.counts, minlength=4) / above.counts.sum() * (1 - share)
    lowest, third, highest = shares[1], shares[3], shares[-1]
    gathers_at_ends = lowest > 1.2 * third or highest > 1.2 * shares[:-1].max()
    pile = _PILE_AT_ENDS if gathers_at_ends and share < _LARGE_PILE_SHARE else _PILE
    return bool(share >= _PILE_SHARE and share > pile * lowest)


def _ambiguous(spread: Spread, value: float, others: str, if_real: str) -> InputError:
    share = spread.share(spread.levels == value)
    return InputError(
        f"{share:.0%} of the ratings are {value:g}, and {others}. If {value:g} means 'seen, not rated', set "
        f"input.unrated = {value:g}. If it is a real rating, {if_real}."
    )
