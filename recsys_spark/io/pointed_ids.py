"""Integer ids that reached a text file as 7.0, which is what pandas writes once one id of a column is missing."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf

_POINTED = r"^(0|-?[1-9]\d*)[.,]0$"
_FRACTION = r"^-?\d+[.,]\d+$"
_INEXACT = r"^-?\d(\.\d+)?e\+\d\d$"  # how Python writes a float from 10¹⁶ up
_ROWS_SEEN = 1000
_STRAY_SHARE = 0.05


def have_real_fractions(frame: DataFrame, columns: Sequence[Column]) -> list[bool]:
    """For each text column, whether it has codes such as 1.1 and 1.10, among which 1.0 is a code too.

    The whole table is read only if its first rows have an id with a point.
    """
    first_rows = frame.select([column.rlike(_FRACTION) for column in columns]).limit(_ROWS_SEEN).collect()
    if not any(any(row) for row in first_rows):
        return [False] * len(columns)
    pointed = [sf.when(column.rlike(_POINTED), column) for column in columns]
    fractions = [sf.when(column.rlike(_FRACTION) & ~column.rlike(_POINTED), column) for column in columns]
    counts = frame.agg(*map(sf.approx_count_distinct, pointed + fractions)).collect()[0]
    whole_counts, fraction_counts = counts[: len(columns)], counts[len(columns) :]
    return [fraction > _STRAY_SHARE * whole for whole, fraction in zip(whole_counts, fraction_counts, strict=True)]


def without_point(column: Column, if_rounded: Column) -> Column:
    """7.0 as 7, and any other id as it is. A float too large to be exact gives `if_rounded`."""
    digits = sf.regexp_extract(column, _POINTED, 1)
    exact = sf.when(sf.abs(digits.cast("double")) < 2.0**53, digits).otherwise(if_rounded)
    might_be_float = column.endswith(".0") | column.endswith(",0") | column.contains("e+")  # cheaper than a pattern
    return (
        sf.when(~might_be_float, column)
        .when(column.rlike(_POINTED), exact)
        .when(column.rlike(_INEXACT), if_rounded)
        .otherwise(column)
    )
