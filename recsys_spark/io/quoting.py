r"""How a quote inside a quoted cell is written: doubled, as by spreadsheets and pandas, or as \", as by Spark."""

import re

from pyspark.sql import DataFrame
from pyspark.sql import functions as sf

from recsys_spark.errors import InputError

DOUBLED, BACKSLASH = '"', "\\"
_INSIDE_QUOTES = {DOUBLED: r'(?:[^"]|"")*+', BACKSLASH: r'(?:[^"\\]|\\.)*+'}
_LINES_SEEN = 1000


def escape_of(lines: DataFrame, separator: str, section: str) -> str:
    """`lines` has one column, with the lines of all of a table's files."""

    def shows(escape: str, other: str) -> bool:
        escaped_quote = sf.col(lines.columns[0]).contains(escape + '"')
        found = [row[0] for row in lines.where(escaped_quote).limit(_LINES_SEEN).collect()]
        return any(_fit(line, separator, escape) > _fit(line, separator, other) for line in found)

    if not shows(BACKSLASH, DOUBLED):
        return DOUBLED
    if shows(DOUBLED, BACKSLASH):
        raise InputError(
            'Some lines write a quote inside a cell as "", and others as \\". Write all the files in one way or, '
            f"if they are, set input.{section}.options.escape to the character that comes before such a quote."
        )
    return BACKSLASH


def _fit(line: str, separator: str, escape: str) -> int:
    """2 for a whole row, 1 for a row whose last cell goes on below, and 0 for a line that breaks the rules."""
    between, opened = re.escape(separator), f' *"{_INSIDE_QUOTES[escape]}'
    cell = f'(?>{opened}" *|(?! *")[^{between}]*)'
    leading_cells = f"(?:{cell}{between})*+"
    if re.fullmatch(leading_cells + cell, line):
        return 2
    return 1 if re.fullmatch(leading_cells + opened, line) else 0
