"""CSV and its kin, as people save them. Spark does the reading; the first lines say how."""

import csv
from collections import Counter
from functools import reduce
from operator import and_, or_
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sf

from recsys_spark.config.settings import Reader, Settings
from recsys_spark.errors import InputError
from recsys_spark.ingest import names
from recsys_spark.ingest.columns import PROBLEM, refusal
from recsys_spark.ingest.names import label, listed

_LINES_SEEN, _HEADER_WITHIN = 1000, 50
_BYTE_ORDER_MARK, _PADDING = "\ufeff", " \t\u00a0\ufeff"


def read(spark: SparkSession, location: str, table: str, section: str, settings: Settings) -> DataFrame:
    """Every column is text. `section` is the table's part of the `input` settings."""
    reader: Reader = getattr(settings.input, section)
    encoding = settings.input.encoding or "UTF-8"
    wide = encoding.upper().startswith(("UTF-16", "UTF-32"))  # cannot be cut into lines as bytes
    common: dict[str, Any] = {"encoding": encoding, "multiLine": wide, "header": False} | reader.options
    unsplit: dict[str, Any] = {"sep": "\x01", "quote": "", "header": False}
    whole_lines = spark.read.options(**common | unsplit).schema("line string")
    lines = [
        (row.line or "").lstrip(_BYTE_ORDER_MARK) for row in whole_lines.csv(location).limit(_LINES_SEEN).collect()
    ]
    if not lines:
        raise InputError(f"The {label(table)} at {location} have no rows.")
    if "\x00" in lines[0] or lines[0].startswith("\ufffd\ufffd"):
        raise InputError(
            f"The {label(table)} are not {encoding} text. If they are Excel's Unicode text, "
            "set input.encoding = 'UTF-16'."
        )

    given = reader.separator or reader.options.get("sep") or reader.options.get("delimiter")
    given = str(given).replace("\\t", "\t") if given else None
    above: list[str]
    if reader.names:
        separator, header, above = given or _separator(lines[0]), list(reader.names), []
        if (width := len(_cells(lines[0], separator))) != len(header):
            raise InputError(
                f"input.{section}.names has {len(header)} names, but the first line, {lines[0][:80]!r}, has {width} "
                f"field(s). Correct the names, or set input.{section}.separator."
            )
    else:
        separator, header, above = _find_header(lines, given, table, section, settings)

    options = common | {
        "sep": separator,
        "quote": '"' if len(separator) == 1 else "",
        "escape": '"',
        # A quoted cell may hold a line break. Allowing that costs the splitting of large files, so only where needed.
        "multiLine": wide or _may_break_lines(lines, table),
        "ignoreLeadingWhiteSpace": True,
        "ignoreTrailingWhiteSpace": True,
    }
    # One column more than the header shows rows that are too long. With another, never selected, Spark prunes the
    # columns, and so does not treat every row as malformed.
    schema = ", ".join(f"c{number} string" for number in range(len(header) + 2))
    rows = spark.read.options(**options | reader.options | {"header": False}).schema(schema).csv(location)
    return _below_header(rows, header, [_cells(line, separator) for line in above], table, settings)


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
    lines: list[str], given: str | None, table: str, section: str, settings: Settings
) -> tuple[str, list[str], list[str]]:
    """The separator, the first line that names the needed columns, and the lines above it."""
    best: list[str] = []
    for number, line in enumerate(lines[:_HEADER_WITHIN]):
        separator = given or _separator(line[:5000])
        cells = _cells(line, separator)
        named = [bool(names.candidates(cells, role, table, settings)) for role in names.id_roles(table)]
        if all(named):
            return separator, cells, lines[:number]
        best = cells if len(cells) > len(best) else best
    roles = " and ".join(names.id_roles(table))
    raise InputError(
        f"No line of the {label(table)} names the {roles}; the header may be {listed(best)}. Set "
        f"{' and '.join(f'columns.{role}' for role in names.id_roles(table))} or, if there is no header, "
        f"input.{section}.names and input.{section}.separator."
    )


def _below_header(
    rows: DataFrame, header: list[str], above: list[list[str]], table: str, settings: Settings
) -> DataFrame:
    """Drop empty rows, and the header and titles of every file; then name the columns."""
    cells = [sf.nullif(sf.btrim(f"c{number}", sf.lit(_PADDING)), sf.lit("")) for number in range(len(header) + 1)]
    repeats = Counter(name.lower() for name in header)
    unique = [name or f"_c{number}" for number, name in enumerate(header)]
    found = names.roles(unique, table, settings)
    used = [unique.index(name) for name in found.values()]
    keys = [unique.index(found[role]) for role in names.id_roles(table)]

    def bare(number: int) -> Column:
        return sf.coalesce(sf.lower(sf.btrim(f"c{number}", sf.lit(_PADDING + '"'))), sf.lit(""))

    def equals(line: list[str], among: list[int]) -> Column:
        return reduce(and_, (bare(n) == (line[n].lower().strip('"') if n < len(line) else "") for n in among))

    known = [name.lower() for name in header if name]
    another_header = reduce(and_, (bare(number).isin(known) for number in keys))
    reordered = refusal(
        f"The files of the {label(table)} have their columns in different orders. Give all the header {listed(header)}."
    )
    is_header = sf.when(another_header, sf.when(equals(header, used), True).otherwise(reordered)).otherwise(False)
    empty = reduce(and_, (cells[number].isNull() for number in used))
    is_title = reduce(or_, (equals(line, sorted({0, *used})) for line in above), sf.lit(False))

    named = [
        cell.alias(name if repeats[name.lower()] < 2 or n in used else f"{name}_{n}")
        for n, (cell, name) in enumerate(zip(cells, unique, strict=False))
    ]
    problem = sf.when(cells[-1].isNotNull(), "more fields than the header")
    return rows.where(~empty & ~is_title & ~is_header).select(*named, problem.alias(PROBLEM))
