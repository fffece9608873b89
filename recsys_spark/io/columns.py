"""From a user's table to one with the standard column names."""

import re
from collections.abc import Collection
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf
from pyspark.sql import types as st

from recsys_spark.config.settings import Settings
from recsys_spark.errors import InputError
from recsys_spark.io import names, pointed_ids
from recsys_spark.io.names import PROBLEM, RATINGS, STANDARD, label, listed
from recsys_spark.io.parsing import NUMBER, times
from recsys_spark.io.withholding import withheld
from recsys_spark.progress import log

MOST_ITEM_COLUMNS = 2000
_TIMES = st.TimestampType, st.TimestampNTZType, st.DateType
_CONTENT = st.NumericType, st.StringType, st.BooleanType, *_TIMES
_LIKE_RATINGS = r"rat(e|ing)|star|score|overall|grade|vote|like|note|bewert"
_NOT_RATINGS = r"(.*id|year|month|day|hour|dt|index|indexlevel\d|unnamed\d*|c\d+)?"


def quoted(name: str) -> Column:
    return sf.col(f"`{name.replace('`', '``')}`")


def refusal(message: str) -> Column:
    """Stops the pass at the first row that reaches it; `errors.explained` turns that into an InputError."""
    # In two pieces, so that a printed query plan is not taken for the error itself.
    return sf.raise_error(sf.concat(sf.lit("InputError"), sf.lit(f": {message}\n")))


def understood(frame: DataFrame, table: str, settings: Settings) -> dict[str, str]:
    """The column of each role."""
    frame = _unnested(frame)
    found = names.roles([name for name in frame.columns if name != PROBLEM], table, settings)
    if "position" in found and settings.columns.position is None and not _holds_numbers(frame, found["position"]):
        del found["position"]  # such as a place on a page, or a job title
    return found


def _holds_numbers(frame: DataFrame, name: str) -> bool:
    return isinstance(frame.schema[name].dataType, st.NumericType) or bool(_numeric_text(frame, [name]))


def _unnested(frame: DataFrame) -> DataFrame:
    """The fields of a struct column, as in JSON, are also columns: `user.id`."""
    inner = {
        f"{field.name}.{name}": quoted(field.name)[name]
        for field in frame.schema
        if isinstance(field.dataType, st.StructType) and len(field.dataType) <= 50
        for name in field.dataType.fieldNames()
    }
    return (
        frame.select("*", *(column.alias(name) for name, column in inner.items() if name not in frame.columns))
        if inner
        else frame
    )


def standard(frame: DataFrame, table: str, settings: Settings) -> DataFrame:
    found, frame = understood(frame, table, settings), _unnested(frame)
    others = [name for name in frame.columns if name not in (*found.values(), PROBLEM)]
    checked = {role: _checked(frame, name, role, table) for role, name in found.items()}
    if PROBLEM in frame.columns:
        checked |= _integers_restored(frame, found, table)
    if table in RATINGS:
        if not {"rating", "event"} & set(found) and settings.columns.rating is None:
            _mind_possible_ratings(frame, others, table, refuse=settings.feedback != "implicit")
        if settings.input.filter and table == "ratings":
            frame = _filtered(frame, settings.input.filter, found, settings.input.time_format)
    chosen = [column.alias(STANDARD[role]) for role, column in checked.items()]
    if table == "items":
        chosen += _content(frame, others, taken=[STANDARD[role] for role in found])
    if table == "allowed_items" and "user" not in found:
        _mind_pooling(frame, found["item"], others)
    if table == "users":
        chosen += _matched(frame, list(settings.rules.match))
    if PROBLEM in frame.columns:
        chosen.append(sf.col(PROBLEM))
    return frame.select(chosen)


def _mind_pooling(frame: DataFrame, item: str, others: list[str]) -> None:
    """Users' own candidates must not be taken for one list for all, just because their column has an unusual name."""
    suspects = [name for name in others if re.search("id$|user|customer|shopper|member|viewer", names.plain(name))]
    if suspects and frame.groupBy(quoted(item)).count().where("count > 1").take(1):
        raise InputError(
            f"The allowed items repeat items, and have {listed(suspects)}. If these are each user's own candidates, "
            "name that column user_id. If they are for everyone, drop it."
        )


def _matched(frame: DataFrame, wanted: list[str]) -> list[Column]:
    """The columns of the users that `rules.match` names, as text."""
    by_name = {name.lower(): name for name in frame.columns if name != PROBLEM}
    if missing := [name for name in wanted if name.lower() not in by_name]:
        raise InputError(f"rules.match names {missing[0]!r}, but the users have: {listed([*by_name.values()])}.")
    return [
        quoted(by_name[name.lower()]).cast("string").alias(names.matched(place)) for place, name in enumerate(wanted)
    ]


def _integers_restored(frame: DataFrame, found: dict[str, str], table: str) -> dict[str, Column]:
    """By role, the id columns of a text file with 7.0 read as 7, as it is in Parquet."""
    roles = [
        role
        for role in ("user", "item")
        if role in found and isinstance(frame.schema[found[role]].dataType, st.StringType)
    ]
    if not roles:
        return {}
    are_codes = pointed_ids.have_real_fractions(frame, [quoted(found[role]) for role in roles])
    restored: dict[str, Column] = {}
    for role, is_code in zip(roles, are_codes, strict=True):
        if not is_code:
            rounded = refusal(
                f"Column {found[role]!r} of the {label(table)} has ids that were written as floats too large to be "
                "exact, which merges ids. Export them as integers or text."
            )
            restored[role] = pointed_ids.without_point(quoted(found[role]), rounded)
    return restored


def _checked(frame: DataFrame, name: str, role: str, table: str) -> Column:
    column, kind = quoted(name), frame.schema[name].dataType
    place = f"Column {name!r} of the {label(table)}"
    if role in ("title", "event", "basket") or isinstance(kind, st.StringType | st.CharType | st.VarcharType):
        return column.cast("string")
    if role in ("rating", "count") and isinstance(kind, st.NumericType | st.BooleanType):
        return column.cast("double")
    if role in ("position", "rank") and isinstance(kind, st.NumericType):
        return column
    if role == "timestamp" and isinstance(kind, (st.NumericType, *_TIMES)):
        return column
    if role not in ("user", "item"):
        raise InputError(
            f"{place} is {kind.simpleString()[:60]}, so it is no {role}. Store it as text or as a 32-bit or 64-bit "
            f'number, or set columns.{role} to another column, or to "" for none.'
        )
    if isinstance(kind, st.IntegralType) or (isinstance(kind, st.DecimalType) and kind.scale == 0):
        return column
    if isinstance(kind, st.BinaryType):  # text from a writer that does not mark it as such
        text = column.cast("string")
        not_text = refusal(f"{place} holds bytes that are not UTF-8 text. Store the ids as strings, such as in hex.")
        return sf.when(text.rlike("\ufffd"), not_text).otherwise(text)
    if isinstance(kind, st.DoubleType):  # what pandas makes of integers once one is missing
        exact = sf.when(sf.abs(column) < 2.0**53, column == sf.rint(column))
        inexact = refusal(
            f"{place} holds fractions, or numbers too large to be exact. Ids must be integers or strings."
        )
        return sf.when(column.isNull() | sf.isnan(column), None).when(exact, column.cast("long")).otherwise(inexact)
    raise InputError(f"{place} is {kind.simpleString()[:60]}. Ids must be integers or strings.")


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


def could_be_rating(name: str, *, numeric: bool) -> bool:
    if re.fullmatch(_NOT_RATINGS, names.plain(name)):
        return False
    return numeric or bool(re.search(_LIKE_RATINGS, name.lower()))


def _mind_possible_ratings(frame: DataFrame, others: list[str], table: str, *, refuse: bool) -> None:
    others = [name for name in others if could_be_rating(name, numeric=True)]
    numeric = [name for name in others if isinstance(frame.schema[name].dataType, st.NumericType | st.BooleanType)]
    numeric += _numeric_text(frame, others)
    suspects = [name for name in others if could_be_rating(name, numeric=name in numeric)]
    if suspects and refuse:
        raise InputError(
            f"The {label(table)} have no column with a usual name for the rating, but {listed(suspects)} could be it. "
            "For ratings, set columns.rating to that name; for counts or durations, also set feedback = 'implicit'. "
            "If each row is just one click or view, set feedback = 'implicit' and columns.rating = ''."
        )
    if suspects:
        log.warning("Each row counts as one event. To weigh rows by %s, set columns.rating", listed(suspects))


def _filtered(frame: DataFrame, condition: str, found: dict[str, str], time_format: str | None) -> DataFrame:
    """The condition sees numbers and times in text files as such, as it would in Parquet."""
    named = [n for n in frame.columns if n.lower() in condition.lower() and n not in (found["user"], found["item"])]
    typed = {name: _attempted_cast(name, "double") for name in _numeric_text(frame, named)}
    time = found.get("timestamp", "")
    if time in named and isinstance(frame.schema[time].dataType, st.StringType) and (time_format or time not in typed):
        typed[time] = _as_time(time, time_format)
    originals = {name: f"_recsys_text_{number}" for number, name in enumerate(typed)}
    kept = [quoted(name).alias(original) for name, original in originals.items()]
    view = frame.select(*(typed.get(name, quoted(name)).alias(name) for name in frame.columns), *kept)
    own_columns = listed([name for name in frame.columns if name != PROBLEM])
    with withheld("input.filter does not work", f"Write a SQL condition on the columns {own_columns}."):
        passing = view.where(condition)
        # Plans the query without running it, so that a literal of the wrong type fails here, where it is not quoted.
        passing.inputFiles()
    return passing.select([quoted(originals.get(name, name)).alias(name) for name in frame.columns])


def _attempted_cast(name: str, kind: str) -> Column:
    return sf.expr(f"try_cast(replace(`{name.replace('`', '``')}`, ',', '.') as {kind})")


def _as_time(name: str, time_format: str | None) -> Column:
    if time_format:

        def seconds(text: Any) -> Any:
            return pa.array(times(pa.array(text, pa.string()), time_format)[:, 0], from_pandas=True).to_pandas()

        seconds.__annotations__ = {}  # Spark then takes it for a function from a series to a series
        return sf.timestamp_seconds(sf.pandas_udf(seconds, "double")(quoted(name)))  # type: ignore[call-overload]
    other = refusal(
        f"input.filter cannot compare the times in {name!r}, which are not ISO 8601. Set input.time_format."
    )
    iso = quoted(name).isNull() | quoted(name).rlike(r"^\d{4}-\d\d-\d\d")
    return sf.when(iso, _attempted_cast(name, "timestamp")).otherwise(other)
