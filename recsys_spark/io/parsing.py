"""Numbers and times from text. Each distinct value is parsed once."""

from collections.abc import Callable
from datetime import UTC, datetime
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.errors import InputError

NUMBER = r"^\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*$"
_GROUPED = r"^[1-9]\d{0,2}[.,]\d{3}$"
_NO_VALUE = pa.array(["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-"])
_DAY_FIRST = [f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in ("%Y", "%y")]
_ONE_WAY = [
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_FAR_YEAR = r"\b(0001|2[2-9]\d\d|[3-9]\d{3})\b"  # stand-ins for no date, which pandas 2 cannot hold
_FORMATS_TRIED = 20


def by_distinct(column: pa.ChunkedArray, parse: Callable[[pa.Array], np.ndarray]) -> np.ndarray:
    encoded = column.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    return np.asarray(parse(pc.utf8_trim_whitespace(encoded.dictionary))[np.asarray(encoded.indices)])


def is_blank(text: pa.Array) -> np.ndarray:
    return np.asarray(pc.is_in(pc.utf8_lower(text), value_set=_NO_VALUE))


def numbers(text: pa.Array, decimal: str | None = None, *, counts: bool = False) -> np.ndarray:
    """NaN where the text is no number. Unless `decimal` says which, both a point and a comma are decimal marks."""
    text = pc.replace_substring_regex(text, r"^[$€£¥]\s*|\s*[$€£¥]$", "")
    text = pc.replace_substring_regex(text, r"[ \x{a0}\x{202f}'](\d{3})", r"\1")
    for word, value in (("true", "1"), ("false", "0")):
        text = pc.replace_substring_regex(text, f"(?i)^{word}$", value)
    if decimal:
        text = pc.replace_substring_regex(text, rf"[{'.' if decimal == ',' else ','}](\d{{3}})", r"\1")
    elif counts and len(grouped := text.filter(pc.match_substring_regex(text, _GROUPED))):
        raise InputError(
            f"The count {grouped[0].as_py()!r} could be thousands or a decimal. Set input.decimal to '.' or ','."
        )
    text = pc.if_else(pc.match_substring_regex(text, NUMBER), pc.replace_substring(text, ",", "."), None)
    return np.asarray(pc.utf8_trim(text, " \t+").cast(pa.float64()).to_numpy(zero_copy_only=False))


def decimal_mark(text: pa.Array) -> str | None:
    """The mark that a whole column implies, if it groups its thousands."""
    for mark, group in ((".", ","), (",", ".")):
        having = text.filter(pc.match_substring(text, group))
        grouped = pc.all(
            pc.match_substring_regex(having, rf"^\D?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{mark}]\d+)?\D?$")
        ).as_py()
        if grouped and (group == "," or pc.any(pc.match_substring(text, mark)).as_py()):
            return mark
    return None


def times(text: pa.Array, pattern: str | None) -> np.ndarray:
    """(values, 2): the first two columns of `times_and_kinds`."""
    return times_and_kinds(text, pattern)[:, :2]


def times_and_kinds(text: pa.Array, pattern: str | None) -> np.ndarray:
    """(values, 3): each time read with the day first, and with the month first, or NaN; then 1 if it is a date.

    Dates give seconds, in UTC unless they name a zone. Numbers stay in their own unit.
    """
    if pattern:
        seconds = _seconds(text, pattern)
        return np.column_stack([seconds, seconds, np.ones(len(text))])
    plain = numbers(text)
    return np.column_stack([_with_dates(text, plain), np.isnan(plain)])


def _with_dates(text: pa.Array, plain: np.ndarray) -> np.ndarray:
    values = np.repeat(plain[:, None], 2, axis=1)
    left = np.flatnonzero(np.isnan(values[:, 0]) & ~is_blank(text))
    formats = ["ISO8601"] * 2
    for _ in range(_FORMATS_TRIED):
        if not len(left):
            break
        if formats:
            values[left] = np.column_stack([_seconds(text.take(left), form) for form in formats])
        left = left[np.isnan(values[left]).all(axis=1)]
        formats = _formats_of(text[left[0]].as_py()) if len(left) else []
        left = left if formats else left[1:]
    return values


def _formats_of(example: str) -> list[str]:
    for date, clock in product(_DAY_FIRST + _ONE_WAY, _CLOCKS):
        both = [date + clock, (f"%m{date[2]}%d{date[5:]}" if date in _DAY_FIRST else date) + clock]
        if any(_fits(example, form) for form in both):
            return both
    return []


def _fits(text: str, form: str) -> bool:
    try:
        return datetime.strptime(text, form).year > 1000
    except ValueError:
        return False


def _seconds(text: pa.Array, form: str) -> np.ndarray:
    import pandas as pd  # slow to import, and needed only for dates in text

    if form == "ISO8601":
        text = pc.replace_substring_regex(text, r" UTC$", "Z")
    try:
        moments = pd.to_datetime(text.to_pandas(), format=form, utc=True, errors="coerce")
    except ValueError as error:
        raise InputError(f"input.time_format is not a strftime format such as '%d/%m/%Y %H:%M': {error}") from None
    epoch = pd.Timestamp("1970-01-01", tz="UTC")  # not in nanoseconds, which end in the year 2262
    seconds = np.array((moments - epoch).dt.total_seconds(), dtype=float)
    failed = np.flatnonzero(np.isnan(seconds))
    far = failed[np.asarray(pc.match_substring_regex(text.take(failed), _FAR_YEAR).fill_null(False))]
    seconds[far] = [_one_time(value, form) for value in text.take(far).to_pylist()]
    return seconds


def _one_time(text: str, form: str) -> float:
    try:
        moment = datetime.fromisoformat(text) if form == "ISO8601" else datetime.strptime(text, form)
    except ValueError:
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
