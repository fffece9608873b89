"""The item table. It has one row for each item, so the driver holds it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks.base import Source
from recsys_spark.config.limits import FEWER_ITEMS, MOST_ITEMS
from recsys_spark.config.settings import Settings
from recsys_spark.data import ids
from recsys_spark.data.ids import IdKind
from recsys_spark.data.screening import require_decoded, row_faults
from recsys_spark.errors import InputError
from recsys_spark.io import parsing
from recsys_spark.io.collecting import TooManyRows, collect_by_item
from recsys_spark.io.names import PROBLEM
from recsys_spark.progress import log


def gather_rows(source: Source, name: str) -> pa.Table:
    """A table that has at most one row for each item, on the driver."""
    try:
        return collect_by_item(source, MOST_ITEMS)
    except TooManyRows:
        raise InputError(f"The {name} have more than {MOST_ITEMS:,} rows, which is the limit. {FEWER_ITEMS}") from None


def usable_rows(table: pa.Table, name: str) -> pa.Table:
    """Without the rows that lack an id. A row that its reader found broken is an error: no id in it can be trusted."""
    faults = row_faults(table, name)
    for reason, faulty in faults.items():
        if faulty.any() and "_id" not in reason:
            example = list(table.filter(faulty).slice(0, 1).to_pylist()[0].values())[:-1]
            raise InputError(
                f"{faulty.sum():,} row(s) of the {name} cannot be read ({reason}), such as {str(example)[:200]}. "
                "Correct the file."
            )
    return table.filter(~np.any(list(faults.values()), axis=0)).select([n for n in table.column_names if n != PROBLEM])


def _as_numbers(name: str, column: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray | pa.Array:
    """A text column of numbers or truth values gets that type, as in Parquet. Codes such as 007 stay text."""
    if name == "title" or IdKind.of(column.type).name != "string":
        return column
    text = ids.as_text(column).fill_null("")
    values, blank = parsing.numbers(text, decimal or parsing.decimal_mark(text)), parsing.is_blank(text)
    if (
        not blank.all()
        and pc.all(pc.is_in(pc.utf8_lower(text.filter(pa.array(~blank))), pa.array(["true", "false"]))).as_py()
    ):
        return pa.array(values > 0, mask=blank)
    coded = pc.any(pc.match_substring_regex(text, r"^0\d|\d{16}")).as_py()
    return column if coded or blank.all() or np.isnan(values[~blank]).any() else pa.array(values, from_pandas=True)


@dataclass(frozen=True)
class ItemTable:
    ids: pa.Array
    kind: IdKind
    columns: pa.Table

    @classmethod
    def gather(cls, source: Source, settings: Settings) -> "ItemTable":
        """`source` has the standard column names."""
        table = gather_rows(source, "items")
        for name in table.column_names:
            # Naming the encoding vouches for it: a title may really hold the replacement character.
            if (
                IdKind.of(table[name].type).name == "string"
                and not settings.input.encoding
                and PROBLEM in table.column_names
            ):
                require_decoded(table[name], f"Column {name!r} of the items")
        read, table = len(table), usable_rows(table, "items")
        if read > len(table):
            log.warning("Left out %s item row(s), whose id is missing or too long", f"{read - len(table):,}")
        if not len(table):
            raise InputError("The items have no rows with an item_id. Check the path, or leave the items out.")
        item_ids, place = ids.distinct(table["item_id"])
        first = np.unique(place, return_index=True)[1]
        repeats = np.setdiff1d(np.arange(len(table)), first)
        for row, original in zip(
            table.take(repeats).to_pylist(), table.take(first[place[repeats]]).to_pylist(), strict=True
        ):
            if repr(row) != repr(original):
                raise InputError(
                    f"The items have different rows for item_id {row['item_id']!r}. Keep one row for each item."
                    + " They have a user_id: if they are ratings, give them as such." * ("user_id" in row)
                )
        kind = IdKind.of(table["item_id"].type, [ids.first_odd(item_ids)])
        table = table.take(first).drop_columns("item_id")
        return cls(
            item_ids,
            kind,
            pa.table({name: _as_numbers(name, table[name], settings.input.decimal) for name in table.column_names}),
        )

    def match(self, rated_kind: IdKind, rated: pa.Array) -> IdKind:
        """Check the ids against those of the ratings. Returns the type in which items are published."""
        joined = rated_kind.joined(self.kind, "item_id", ("the ratings", "the items"))
        if not pc.any(pc.is_in(rated, value_set=self.ids)).as_py():
            raise InputError(
                f"The ratings and the items share no item_id: the ratings have {rated[:3].to_pylist()}, "
                f"the items {self.ids[:3].to_pylist()}. Spell the ids alike, "
                "and give the items' id column the name that it has in the ratings."
            )
        if rated_kind.holds(self.ids):
            return IdKind(rated_kind.name, joined.odd)
        if joined.name == "string":
            raise InputError(
                "item_id is an integer in the ratings but text in the items, where some ids are not such integers. "
                "Store item_id as text in both."
            )
        return joined

    def aligned(self, item_ids: pa.Array) -> pa.Table | None:
        """The other columns by item number; null for an item that the table lacks."""
        return self.columns.take(pc.index_in(item_ids, value_set=self.ids)) if self.columns.num_columns else None
