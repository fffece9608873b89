"""What the times of a table mean. Dates say so themselves; the unit of plain numbers follows from their sizes."""

from dataclasses import dataclass

import numpy as np

from recsys_spark.engine.cells import Cell
from recsys_spark.errors import InputError

TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_TICKS = np.array([*TICKS_PER_SECOND.values()])
# In seconds, the years 1985, 2103 and 5138. No number lies between the first two in more than one unit.
_MODERN_FROM, _MODERN_UNTIL, _WILD_FROM = 5e8, 4.2e9, 1e11
# A number's band is 0 if it is small. Each unit then has three bands: modern, future and wild.
_BAND_EDGES = np.outer(_TICKS, [_MODERN_FROM, _MODERN_UNTIL, _WILD_FROM]).ravel()
_BANDS_PER_UNIT = 3
_MODERN_BANDS = 1 + _BANDS_PER_UNIT * np.arange(len(_TICKS))
_STRAY_SHARE = 0.01


@dataclass(frozen=True)
class Clock:
    ticks: float = 1.0  # in a second, of most numbers
    other_ticks: tuple[float, ...] = ()  # of the numbers that are modern times in another unit
    calendar: bool = False  # whether the numbers are dates, rather than positions or offsets
    date_order: int = 0  # 0 for the day first, 1 for the month first

    def seconds(self, piece: Cell) -> np.ndarray:
        """The times of a piece's rows. A wild one, such as the year 9999, stands for "unknown" and becomes NaN."""
        times, dated = self._given(piece), piece.get("dated", False)
        seconds = times / self.ticks
        for ticks in self.other_ticks:
            modern = (times >= _MODERN_FROM * ticks) & (times < _MODERN_UNTIL * ticks)
            seconds[modern] = times[modern] / ticks
        seconds = np.where(dated, times, seconds)
        wild = (np.abs(seconds) >= _WILD_FROM) & (dated | self.calendar)
        return np.where(wild, np.nan, seconds)

    def count_wild(self, piece: Cell) -> int:
        return int(np.count_nonzero(np.isnan(self.seconds(piece)) & ~np.isnan(self._given(piece))))

    def _given(self, piece: Cell) -> np.ndarray:
        return np.asarray(piece["time"][:, self.date_order] if piece["time"].ndim == 2 else piece["time"])


def band_counts(numbers: np.ndarray) -> np.ndarray:
    """How many of the numbers lie in each band. 0 is the same time in every unit, and is not counted."""
    sizes = np.abs(numbers)
    bands = np.searchsorted(_BAND_EDGES, sizes[sizes > 0], side="right")
    return np.bincount(bands, minlength=len(_BAND_EDGES) + 1)


def clock_of(chunks: list[Cell]) -> Clock:
    """From the first pass's reports on a table."""
    bands, date_order = np.sum([chunk["time_bands"] for chunk in chunks], axis=0), _date_order(chunks)
    modern, strays = bands[_MODERN_BANDS], _STRAY_SHARE * bands.sum()
    unit = int(np.argmax(modern))
    others = [
        other for other, count in enumerate(modern) if count and other != unit and _stands_apart(bands, other, unit)
    ]
    mostly_modern = 2 * modern[[unit, *others]].sum() > bands.sum()
    runs_into_future = bands[_MODERN_BANDS[unit] + 1] > strays  # as milliseconds near 1970 do, if taken for seconds
    if not mostly_modern or (runs_into_future and not others):
        return Clock(_ticks_of_largest(bands), date_order=date_order)
    return Clock(float(_TICKS[unit]), tuple(_TICKS[others].tolist()), True, date_order)


def _stands_apart(bands: np.ndarray, other: int, unit: int) -> bool:
    """Whether a gap parts the modern times of two units. Without one, they are a single long run of times."""
    first, last = sorted(_MODERN_BANDS[[other, unit]])
    gap = np.setdiff1d(np.arange(first, last), _MODERN_BANDS)
    between = bands[gap].sum()
    # Larger numbers have no other sensible reading; smaller ones may be real times near 1970.
    return bool(between < bands[_MODERN_BANDS[other]] or (other > unit and between <= _STRAY_SHARE * bands.sum()))


def _ticks_of_largest(bands: np.ndarray) -> float:
    """One unit for all, which keeps their order: the first in which only strays are wild."""
    strays = min(max(1, _STRAY_SHARE * bands.sum()), bands.sum() / 2)
    wild = [bands[band + 2 :].sum() for band in _MODERN_BANDS]
    return next((float(ticks) for ticks, count in zip(_TICKS, wild, strict=True) if count <= strays), 1.0)


def _date_order(chunks: list[Cell]) -> int:
    misfits = sum(chunk["date_misfits"] for chunk in chunks)
    examples = [text for chunk in chunks for text in chunk["two_way_date"].to_pylist()]
    if examples and np.count_nonzero(misfits) != 1:
        raise InputError(
            f"Dates such as {examples[0]!r} could have the day or the month first. "
            "Set input.time_format, as in '%d/%m/%Y' or '%m/%d/%Y %H:%M'."
        )
    return int(np.argmin(misfits))
