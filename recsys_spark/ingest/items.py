"""The item table. It has one row for each item, so the driver holds it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.engine.base import Source
from recsys_spark.engine.memory import collect_table
from recsys_spark.errors import InputError
from recsys_spark.ingest import ids
from recsys_spark.ingest.ids import IdKind
from recsys_spark.ingest.screening import id_faults
from recsys_spark.progress import log

MOST_ITEMS = 20_000_000


def gather_rows(source: Source, name: str) -> pa.Table:
    """A table that has at most one row for each item, on the driver."""
    table = collect_table(source if isinstance(source, pa.Table) else source.limit(MOST_ITEMS + 1))
    if len(table) > MOST_ITEMS:
        raise InputError(f"The {name} have more than {MOST_ITEMS:,} rows, which is the limit.")
    return table


@dataclass(frozen=True)
class ItemTable:
    ids: pa.Array
    kind: IdKind
    columns: pa.Table

    @classmethod
    def gather(cls, source: Source) -> "ItemTable":
        """`source` has the standard column names."""
        table = gather_rows(source, "items")
        for reason, faulty in id_faults(table.select(["item_id"])).items():
            if faulty.any():
                log.warning("Left out %s item rows: %s", f"{faulty.sum():,}", reason)
        table = table.filter(~np.any(list(id_faults(table.select(["item_id"])).values()), axis=0))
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
                )
        kind = IdKind.of(table["item_id"].type, [ids.first_odd(item_ids)])
        return cls(item_ids, kind, table.take(first).drop_columns("item_id"))

    def match(self, rated_kind: IdKind, rated: pa.Array) -> IdKind:
        """Check the ids against those of the ratings. Returns the type in which items are published."""
        joined = rated_kind.joined(self.kind, "item_id", ("the ratings", "the items"))
        if not pc.any(pc.is_in(rated, value_set=self.ids)).as_py():
            raise InputError(
                f"The ratings and the items share no item_id: the ratings have {rated[:3].to_pylist()}, "
                f"the items {self.ids[:3].to_pylist()}. Spell the ids alike, or set columns.item."
            )
        try:
            exact = ids.as_text(self.ids.cast(rated_kind.arrow)).equals(self.ids)
        except pa.ArrowInvalid:
            exact = False
        if exact:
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
