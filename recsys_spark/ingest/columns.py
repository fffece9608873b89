"""From a user's table to one with the standard column names."""

import re
from collections.abc import Collection
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf
from pyspark.sql import types as st
from pyspark.sql.pandas.types import to_arrow_type

from recsys_spark.config.settings import Settings
from recsys_spark.engine.base import Source
from recsys_spark.errors import InputError, explained
from recsys_spark.ingest import names
from recsys_spark.ingest.names import RATINGS, STANDARD, label, listed
from recsys_spark.ingest.parsing import NUMBER

PROBLEM = "_recsys_problem"  # a reader's reason why a row is unusable
MOST_ITEM_COLUMNS = 2000
_TIMES = st.TimestampType, st.TimestampNTZType, st.DateType
_CONTENT = st.NumericType, st.StringType, st.BooleanType, *_TIMES
_LIKE_RATINGS = r"rat(e|ing)|star|score|overall|grade|vote|like|note|bewert"
_NOT_RATINGS = r"(.*id|year|month|day|hour|dt|index|indexlevel\d|unnamed\d*|c\d+)?"


def id_type(source: Source, column: str) -> pa.DataType:
    if isinstance(source, pa.Table):
        return source.schema.field(column).type
    return to_arrow_type(source.schema[column].dataType)


def quoted(name: str) -> Column:
    return sf.col(f"`{name.replace('`', '``')}`")


def refusal(message: str) -> Column:
    """Stops the pass at the first row that reaches it; `errors.explained` turns that into an InputError."""
    return sf.raise_error(sf.lit(f"InputError: {message}\n"))


def understood(frame: DataFrame, table: str, settings: Settings) -> dict[str, str]:
    """The column of each role."""
    if not hasattr(type(frame), "sparkSession"):
        raise InputError(
            f"The {label(table)} must be a Spark DataFrame, not {type(frame).__name__}. Use spark.createDataFrame."
        )
    return names.roles([name for name in frame.columns if name != PROBLEM], table, settings)


def standard(frame: DataFrame, table: str, settings: Settings) -> DataFrame:
    found = understood(frame, table, settings)
    others = [name for name in frame.columns if name not in (*found.values(), PROBLEM)]
    if table in RATINGS:
        if "rating" not in found and settings.feedback == "auto" and settings.columns.rating is None:
            _refuse_possible_ratings(frame, others, table)
        if settings.input.filter and table == "ratings":
            frame = _filtered(frame, settings.input.filter, [found["user"], found["item"]])
    chosen = [_checked(frame, name, role, table).alias(STANDARD[role]) for role, name in found.items()]
    if table == "items":
        chosen += _content(frame, others, taken=[STANDARD[role] for role in found])
    if PROBLEM in frame.columns:
        chosen.append(sf.col(PROBLEM))
    return frame.select(chosen)


def _checked(frame: DataFrame, name: str, role: str, table: str) -> Column:
    column, kind = quoted(name), frame.schema[name].dataType
    place = f"Column {name!r} of the {label(table)}"
    if role == "title" or isinstance(kind, st.StringType | st.CharType | st.VarcharType):
        return column.cast("string")
    if role == "rating" and isinstance(kind, st.NumericType | st.BooleanType):
        return column.cast("double")
    if role == "timestamp" and isinstance(kind, (st.NumericType, *_TIMES)):
        return column
    if role not in ("user", "item"):
        raise InputError(
            f'{place} is {kind.simpleString()}, which cannot be the {role}. Set columns.{role} to another, or to "".'
        )
    if isinstance(kind, st.IntegralType) or (isinstance(kind, st.DecimalType) and kind.scale == 0):
        return column
    if isinstance(kind, st.DoubleType):  # what pandas makes of integers once one is missing
        exact = sf.when(sf.abs(column) < 2.0**53, column == sf.rint(column))
        inexact = refusal(
            f"{place} holds fractions, or numbers too large to be exact. Ids must be integers or strings."
        )
        return sf.when(column.isNull() | sf.isnan(column), None).when(exact, column.cast("long")).otherwise(inexact)
    raise InputError(f"{place} is {kind.simpleString()}. Ids must be integers or strings.")


def _content(frame: DataFrame, others: list[str], taken: Collection[str]) -> list[Column]:
    def usable(kind: st.DataType) -> bool:
        return isinstance(kind.elementType if isinstance(kind, st.ArrayType) else kind, _CONTENT)

    # A nameless column is a row index that pandas wrote.
    kept = [
        n
        for n in others
        if usable(frame.schema[n].dataType) and not re.fullmatch(r"_c\d+|Unnamed: \d+|__index_level_\d+__", n)
    ]
    if len(kept) > MOST_ITEM_COLUMNS:
        raise InputError(
            f"The items have {len(kept):,} columns; the limit is {MOST_ITEM_COLUMNS:,}. "
            "Put vectors in one array column."
        )
    return [quoted(name).alias(f"{name}_column" if name.lower() in (*taken, "title") else name) for name in kept]


def _numeric_text(frame: DataFrame, among: Collection[str]) -> list[str]:
    """The text columns whose first values are mostly numbers."""
    text = [name for name in among if isinstance(frame.schema[name].dataType, st.StringType)]
    rows = frame.select([*map(quoted, text)]).limit(100).collect() if text else []
    matches = {name: [bool(re.match(NUMBER, row[name])) for row in rows if row[name]] for name in text}
    return [name for name, found in matches.items() if sum(found) > len(found) / 2]


def _refuse_possible_ratings(frame: DataFrame, others: list[str], table: str) -> None:
    others = [name for name in others if not re.fullmatch(_NOT_RATINGS, names.plain(name))]
    numeric = [name for name in others if isinstance(frame.schema[name].dataType, st.NumericType | st.BooleanType)]
    numeric += _numeric_text(frame, others)
    if suspects := [name for name in others if name in numeric or re.search(_LIKE_RATINGS, name.lower())]:
        raise InputError(
            f"The {label(table)} have no column with a usual name for the rating, but {listed(suspects)} could be it. "
            "Set columns.rating to that name or, if the rows are clicks or views, set feedback = 'implicit'."
        )


def _filtered(frame: DataFrame, condition: str, id_columns: list[str]) -> DataFrame:
    """The condition sees numbers in text files as numbers, as it would in Parquet."""
    numeric = _numeric_text(frame, [name for name in frame.columns if name not in (*id_columns, PROBLEM)])
    originals = {f"_recsys_text_{number}": name for number, name in enumerate(numeric)}
    typed = frame.withColumns({kept: quoted(name) for kept, name in originals.items()}) if numeric else frame
    for kept, name in originals.items():
        typed = typed.withColumn(name, sf.expr(f"try_cast(replace({kept}, ',', '.') as double)"))
    with explained(f"input.filter does not work on the columns {listed([n for n in frame.columns if n != PROBLEM])}"):
        passing = typed.where(condition)
        passing.schema  # noqa: B018  Spark Connect checks a query only now
    return reduce(lambda rows, kept: rows.withColumn(originals[kept], sf.col(kept)), originals, passing)
