"""What the ranker knows of a user's own items, where a list may bring them back."""

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.repeats import Repeats
from recsys_spark.components.trends import ages_of
from recsys_spark.data.habits import Habits
from recsys_spark.data.history import History
from recsys_spark.kernels.arrays import F32, row_of_entry, with_data

HABIT = "own habit"  # also finds candidates
_REACHES = {"own last occasions": 1.5, HABIT: 8.0}  # the number of later occasions that shrinks a pick by e
_HALF_LIVES = (0.03, 0.15)  # in shares of the log
_HOUR = 3600.0


def own_traits(history: History, repeats: Repeats, noted_times: list[float] | None) -> dict[str, csr_matrix]:
    """Each is users × items, and has entries for the user's own items only."""
    habits, ratings = Habits.of(history), history.ratings

    def summed(of_picks: np.ndarray) -> np.ndarray:
        return np.bincount(habits.pairs, of_picks, ratings.nnz)

    traits = {
        "own": np.ones(ratings.nnz),
        "own occasions": np.log(habits.occasions),
        "own share of occasions": habits.occasions / (habits.user_occasions[row_of_entry(ratings)] + 1),
        "own amount": np.log1p(ratings.data / habits.occasions),
        "own repeat rate": np.log(repeats.rates[ratings.indices] + 1e-3),
    }
    traits |= {name: np.sqrt(summed(np.exp(habits.occasions_since / -reach))) for name, reach in _REACHES.items()}
    if noted_times:
        ages = ages_of(habits.times, noted_times)
        traits |= {f"own trend {life:g}": np.sqrt(summed(np.exp2(ages / -life))) for life in _HALF_LIVES}
        traits["own age"] = np.log(100 * ages_of(history.entry_times, noted_times) + 0.1)
        waited = np.nan_to_num(noted_times[-1] - history.entry_times).clip(0)
        interval = np.where(habits.intervals > 0, habits.intervals, repeats.intervals[ratings.indices])
        traits["own intervals waited"] = np.log((waited + _HOUR) / (interval + _HOUR)).clip(-4, 4)
    return {name: with_data(ratings, values.astype(F32)) for name, values in traits.items()}
