"""Tables that ask something of a model: users, or pairs of user and item."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from recsys_spark.engine.base import Channel, Letter, Source, report, send
from recsys_spark.engine.cells import Cell
from recsys_spark.ingest import ids
from recsys_spark.ingest.columns import id_type
from recsys_spark.ingest.dataset import Dataset
from recsys_spark.ingest.ids import IdKind
from recsys_spark.ingest.items import usable_rows
from recsys_spark.progress import log


@dataclass(frozen=True)
class Request:
    pieces: Channel  # as `ids.pieces_by_user` cuts them
    types: dict[str, pa.DataType]  # of the id columns, in which the answer comes back


def route(data: Dataset, source: Source, name: str) -> Request:
    """Send a table with the standard column names to its users' blocks."""
    step = data.engine.scatter(source, partial(_route, name, data.engine.blocks))
    chunks = list(step.reports())
    if unusable := sum(int(chunk["unusable"]) for chunk in chunks):
        log.warning("Left out %s rows of the %s, whose id is missing or too long", f"{unusable:,}", name)
    types = {}
    for column, kind in (("user_id", data.facts.user_kind), ("item_id", data.facts.item_kind)):
        if column in source.schema.names:
            asked = IdKind.of(id_type(source, column), (chunk[column] for chunk in chunks))
            kind.joined(asked, column, ("the ratings", f"the {name}"))
            types[column] = asked.arrow
    return Request(step.mail("pieces"), types)


def known_users(data: Dataset, others: Channel) -> tuple[int, int]:
    """How many users the cells of a channel name, and how many of them have ratings."""
    sums = data.engine.run(_count_known, others=others.as_mail(), history=data.history).sums()
    return int(sums["users"]), int(sums["known"])


def _count_known(block: int, others: list[Cell], history: Cell) -> Iterator[Letter]:
    rows = ids.numbers_in(ids.unite([cell["user_id"] for cell in others])[0], history["user_id"])
    yield report(users=len(rows), known=int((rows != ids.UNKNOWN).sum()))


def _route(name: str, blocks: int, table: pa.Table) -> Iterator[Letter]:
    usable = usable_rows(table, name)
    for block, piece in ids.pieces_by_user(usable, {}, blocks):
        yield send("pieces", block, piece)
    odd = {column: ids.first_odd(ids.as_text(usable[column].unique())) for column in usable.column_names}
    yield report(unusable=len(table) - len(usable), **odd)
