"""What the times of a table mean. Dates say so themselves; the unit of plain numbers follows from their sizes."""

from dataclasses import dataclass

import numpy as np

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

    def seconds(self, times: np.ndarray, dated: np.ndarray | None) -> tuple[np.ndarray, int]:
        """The times in seconds, and how many were wild. Those, such as the year 9999, mean "unknown" and become NaN."""
        given = times[:, self.date_order] if times.ndim == 2 else times
        seconds = given / self.ticks
        for ticks in self.other_ticks:
            modern = (given >= _MODERN_FROM * ticks) & (given < _MODERN_UNTIL * ticks)
            seconds[modern] = given[modern] / ticks
        if dated is not None:
            np.copyto(seconds, given, where=dated)
        wild = (seconds >= _WILD_FROM) | (seconds <= -_WILD_FROM)
        if not self.calendar:
            wild &= False if dated is None else dated
        seconds[wild] = np.nan
        return seconds, int(np.count_nonzero(wild))


@dataclass(frozen=True)
class TimeSummary:
    """What the first pass has seen of a chunk's times."""

    bands: np.ndarray  # as `band_counts` gives them
    date_misfits: np.ndarray  # dates that cannot have the day first, and those that cannot have the month first
    two_way_date: str | None  # an example of one that could have either


def band_counts(numbers: np.ndarray) -> np.ndarray:
    """How many of the numbers lie in each band. 0 is the same time in every unit, and is not counted."""
    sizes = np.abs(numbers)
    largest = np.fmax.reduce(sizes, initial=0)
    from_each_edge = [np.count_nonzero(sizes >= edge) if edge <= largest else 0 for edge in _BAND_EDGES]
    return -np.diff([np.count_nonzero(sizes > 0), *from_each_edge, 0])


def clock_of(chunks: list[TimeSummary]) -> Clock:
    bands, date_order = np.sum([chunk.bands for chunk in chunks], axis=0), _date_order(chunks)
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


def _date_order(chunks: list[TimeSummary]) -> int:
    misfits = np.sum([chunk.date_misfits for chunk in chunks], axis=0)
    examples = [chunk.two_way_date for chunk in chunks if chunk.two_way_date]
    if examples and np.count_nonzero(misfits) != 1:
        raise InputError(
            f"Dates such as {examples[0]!r} could have the day or the month first. "
            "Set input.time_format, as in '%d/%m/%Y' or '%m/%d/%Y %H:%M'."
        )
    return int(np.argmin(misfits))
