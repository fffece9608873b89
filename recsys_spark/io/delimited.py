"""CSV and its kin, as people save them. Spark does the reading; the first lines say how."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from operator import and_, or_
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sf
from pyspark.sql import types as st

from recsys_spark.config.settings import Reader, Settings
from recsys_spark.errors import InputError
from recsys_spark.io import names, quoting
from recsys_spark.io.columns import quoted, refusal
from recsys_spark.io.names import PROBLEM, label, listed

_LINES_SEEN, _HEADER_WITHIN = 1000, 50
_BYTE_ORDER_MARK, _PADDING = "\ufeff", " \t\u00a0\ufeff"
_LINE = "_recsys_line"
_CELLS_SEARCHED = 8  # for the names of another file's header


@dataclass(frozen=True)
class Header:
    separator: str
    cells: list[str]
    titles: list[list[str]]  # the cells of the lines above it


def read(spark: SparkSession, location: str, table: str, section: str, settings: Settings) -> DataFrame:
    """Every column is text. `section` is the table's part of the `input` settings."""
    reader: Reader = getattr(settings.input, section)
    encoding = settings.input.encoding or "UTF-8"
    wide = encoding.upper().startswith(("UTF-16", "UTF-32"))  # cannot be cut into lines as bytes
    common: dict[str, Any] = {"encoding": encoding, "multiLine": wide, "header": False} | reader.options
    unsplit: dict[str, Any] = {"sep": "\x01", "quote": "", "header": False}
    whole_lines = spark.read.options(**common | unsplit).schema(f"{_LINE} string").csv(location)
    from_folders = [name for name in whole_lines.columns if name != _LINE]
    whole_lines = whole_lines.select(_LINE)
    lines = [(row[0] or "").lstrip(_BYTE_ORDER_MARK) for row in whole_lines.limit(_LINES_SEEN).collect()]
    if not lines:
        raise InputError(f"The {label(table)} at {location} have no rows.")
    if "\x00" in lines[0] or lines[0].startswith("\ufffd\ufffd"):
        raise InputError(
            f"The {label(table)} are not {encoding} text. If they are Excel's Unicode text, "
            "set input.encoding = 'UTF-16'."
        )

    given = reader.separator or reader.options.get("sep") or reader.options.get("delimiter")
    given = str(given).replace("\\t", "\t") if given else None
    if reader.names:
        header = Header(given or _separator(lines[0]), list(reader.names), [])
        if (width := len(_cells(lines[0], header.separator))) != len(header.cells):
            raise InputError(
                f"input.{section}.names has {len(header.cells)} names, but the first line, {lines[0][:80]!r}, "
                f"has {width} field(s). Correct the names, or set input.{section}.separator."
            )
    else:
        header = _find_header(lines, from_folders, given, table, section, settings)

    separator, escape = header.separator, quoting.DOUBLED
    quoting_given = {"escape", "quote"} & set(map(str.lower, reader.options))
    if len(separator) == 1 and not quoting_given and _may_escape_quotes(lines, table):
        escape = quoting.escape_of(whole_lines, separator, section)
    options = common | {
        "sep": separator,
        "quote": '"' if len(separator) == 1 else "",
        "escape": escape,
        # A quoted cell may hold a line break. Allowing that costs the splitting of large files, so only where needed.
        "multiLine": wide or _may_break_lines(lines, table),
        "ignoreLeadingWhiteSpace": True,
        "ignoreTrailingWhiteSpace": True,
    }
    # One column more than the header shows rows that are too long. With another, never selected, Spark prunes the
    # columns, and so does not treat every row as malformed.
    numbered = [f"c{number}" for number in range(len(header.cells) + 2)]
    schema = st.StructType([st.StructField(name, st.StringType()) for name in numbered + from_folders])
    rows = spark.read.options(**options | reader.options | {"header": False}).schema(schema).csv(location)
    return _below_header(rows, header, _beside(header.cells, from_folders), table, settings)


def _beside(cells: list[str], from_folders: list[str]) -> list[str]:
    """The columns in folder names that the files do not have themselves."""
    own = {cell.lower() for cell in cells}
    return [name for name in from_folders if name.lower() not in own]


def _may_escape_quotes(lines: list[str], table: str) -> bool:
    """Finding out costs a pass over the files, so only where there are quotes or free text is likely."""
    if len(lines) < _LINES_SEEN:
        return any('\\"' in line for line in lines)
    return table == "items" or any('"' in line for line in lines)


def _may_break_lines(lines: list[str], table: str) -> bool:
    if len(lines) < _LINES_SEEN:  # the whole table has been seen
        return any(line.count('"') % 2 for line in lines)
    return table == "items" or any('"' in line for line in lines[_HEADER_WITHIN:])


def _separator(line: str) -> str:
    try:
        return csv.Sniffer().sniff(line, ",;\t|").delimiter
    except csv.Error:  # a single column
        return ","


def _cells(line: str, separator: str) -> list[str]:
    cells = (
        line.split(separator)
        if len(separator) > 1
        else next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    )
    return [cell.strip(_PADDING) for cell in cells]


def _find_header(
    lines: list[str], from_folders: list[str], given: str | None, table: str, section: str, settings: Settings
) -> Header:
    """The first line that names the needed columns."""
    top = list(enumerate(lines[:_HEADER_WITHIN]))
    attempts = [(number, given or _separator(line[:5000])) for number, line in top]
    if not given:  # spaces come last, since a title such as "User item ratings" would pass for such a header
        attempts += [(number, " ") for number, _ in top]
    id_roles = names.id_roles(table)
    for number, separator in attempts:
        cells = _cells(lines[number], separator)
        columns = cells + _beside(cells, from_folders)
        names_a_column = any(names.candidates(cells, role, table, settings) for role in names.all_roles(table))
        if names_a_column and all(names.candidates(columns, role, table, settings) for role in id_roles):
            return Header(separator, cells, [_cells(line, separator) for line in lines[:number]])
    widest = max((_cells(lines[number], separator) for number, separator in attempts[: len(top)]), key=len)
    raise InputError(
        f"No line of the {label(table)} names the {' and '.join(id_roles)}; the header may be {listed(widest)}. "
        f"{names.how_to_name(id_roles, table)} If there is no header, set input.{section}.names and "
        f"input.{section}.separator."
    )


def _below_header(
    rows: DataFrame, header: Header, from_folders: list[str], table: str, settings: Settings
) -> DataFrame:
    """Drop empty rows, and the header and titles of every file; then name the columns."""
    width = len(header.cells)
    cells = [sf.nullif(sf.btrim(f"c{number}", sf.lit(_PADDING)), sf.lit("")) for number in range(width + 1)]
    repeats = Counter(name.lower() for name in header.cells)
    unique = [name or f"_c{number}" for number, name in enumerate(header.cells)]
    found = names.roles(unique + from_folders, table, settings)
    places = {role: unique.index(name) for role, name in found.items() if name in unique}
    used = list(places.values()) or list(range(width))

    empty = reduce(and_, (cells[number].isNull() for number in used))
    is_title = reduce(or_, (_equals(line, sorted({0, *used})) for line in header.titles), sf.lit(False))
    is_header = _is_header(header.cells, places, table, settings)

    named = [
        cell.alias(name if repeats[name.lower()] < 2 or n in used else f"{name}_{n}")
        for n, (cell, name) in enumerate(zip(cells, unique, strict=False))
    ]
    problem = sf.when(cells[-1].isNotNull(), "more fields than the header")
    kept = rows.where(~empty & ~is_title & ~is_header)
    return kept.select(*named, *map(quoted, from_folders), problem.alias(PROBLEM))


def _bare(number: int) -> Column:
    return sf.coalesce(sf.lower(sf.btrim(f"c{number}", sf.lit(_PADDING + '"'))), sf.lit(""))


def _is_among(number: int, texts: list[str]) -> Column:
    # One pattern, since `isin` makes a call to the JVM for each text.
    return _bare(number).rlike(f"^(?:{'|'.join(map(re.escape, texts))})$")


def _equals(line: list[str], among: list[int]) -> Column:
    same = (_bare(n) == (line[n].lower().strip('"') if n < len(line) else "") for n in among)
    return reduce(and_, same, sf.lit(True))


def _is_header(header: list[str], places: dict[str, int], table: str, settings: Settings) -> Column:
    """Whether a row is a file's header. One that does not fit `header` is refused: its rows would be misread."""
    if not places:
        return sf.lit(False)
    accepted = {role: [header[place].lower(), *names.spellings(role)] for role, place in places.items()}
    keys = [role for role in names.id_roles(table) if role in places] or list(places)
    known = [name.lower() for name in header if name]
    looks_like_header = reduce(and_, (_bare(places[role]).isin(known) for role in keys))
    if len(keys) == 2:  # no row of data has both a name for the user and a name for the item
        searched = sorted({*range(min(len(header) + 1, _CELLS_SEARCHED)), *places.values()})
        has_name = [reduce(or_, (_is_among(number, accepted[role]) for number in searched)) for role in keys]
        # A number in one of the used cells spares most rows the search.
        has_number = reduce(or_, (sf.ascii(f"c{place}").between(ord("0"), ord("9")) for place in places.values()))
        looks_like_header |= sf.when(has_number, False).otherwise(reduce(and_, has_name))

    fits = reduce(and_, (_is_among(place, accepted[role]) for role, place in places.items()))
    could_hide_rating = table in names.RATINGS and "rating" not in places and settings.columns.rating is None
    if table == "items" or could_hide_rating or (table == "ratings" and settings.input.filter):
        fits &= _equals(header, [number for number in range(len(header) + 1) if number not in places.values()])
    differing = refusal(
        f"The files of the {label(table)} have different columns, or have them in different orders. "
        f"Give all of them the same header; one has {listed(header)}."
    )
    return sf.when(looks_like_header, sf.when(fits, True).otherwise(differing)).otherwise(False)
