"""Tables that ask something of a model: users, or pairs of user and item."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from recsys_spark.engine.base import Channel, Letter, Source, report, send
from recsys_spark.engine.cells import Cell
from recsys_spark.errors import InputError
from recsys_spark.ingest import ids
from recsys_spark.ingest.columns import id_type
from recsys_spark.ingest.dataset import Dataset
from recsys_spark.ingest.history import rater_rows, rating_counts
from recsys_spark.ingest.ids import IdKind
from recsys_spark.ingest.items import usable_rows
from recsys_spark.progress import log


@dataclass(frozen=True)
class Request:
    pieces: Channel  # as `ids.pieces_by_user` cuts them
    types: dict[str, pa.DataType]  # of the id columns, in which the answer comes back


def route(data: Dataset, source: Source, name: str, *, needs_known_item: bool = False) -> Request:
    """Send a table with the standard column names to its users' blocks."""
    catalog = data.catalog.ids if needs_known_item else None
    step = data.engine.scatter(source, partial(_route, name, data.engine.blocks, catalog))
    chunks = list(step.reports())
    if unusable := sum(int(chunk["unusable"]) for chunk in chunks):
        log.warning("Left out %s rows of the %s, whose id is missing or too long", f"{unusable:,}", name)
    types = {}
    for column, kind in (("user_id", data.facts.user_kind), ("item_id", data.facts.item_kind)):
        if column in source.schema.names:
            asked = IdKind.of(id_type(source, column), (chunk[column] for chunk in chunks))
            kind.joined(asked, column, ("the ratings", f"the {name}"))
            types[column] = asked.arrow
    if needs_known_item and not any(chunk["has_known_item"] for chunk in chunks):
        examples = [text for chunk in chunks for text in chunk["first_item"].to_pylist()]
        if examples:
            raise no_shared_id(f"the {name}", "item_id", examples[0], data.catalog.ids[0].as_py())
    return Request(step.mail("pieces"), types)


def no_shared_id(table: str, column: str, theirs: str, ours: str) -> InputError:
    return InputError(
        f"The ratings and {table} share no {column}: the ratings have ids such as {ours[:60]!r}, and {table} such as "
        f"{theirs[:60]!r}. Spell the ids alike, or leave {table} out."
    )


def known_users(data: Dataset, others: Channel) -> tuple[int, int]:
    """How many users the cells of a channel name, and how many of them have ratings."""
    sums = data.engine.run(_count_known, others=others.as_mail(), history=data.history).sums()
    return int(sums["users"]), int(sums["known"])


def _count_known(block: int, others: list[Cell], history: Cell) -> Iterator[Letter]:
    named = [
        cell["user_id"].take(np.flatnonzero(rating_counts(cell))) if "ratings" in cell else cell["user_id"]
        for cell in others
    ]
    rows = rater_rows(history, ids.numbers_in(ids.unite(named)[0], history["user_id"]))
    yield report(users=len(rows), known=int((rows != ids.UNKNOWN).sum()))


def _route(name: str, blocks: int, catalog: pa.Array | None, table: pa.Table) -> Iterator[Letter]:
    usable = usable_rows(table, name)
    for block, piece in ids.pieces_by_user(usable, {}, blocks):
        yield send("pieces", block, piece)
    odd = {column: ids.first_odd(ids.as_text(usable[column].unique())) for column in usable.column_names}
    overlap = {}
    if catalog is not None:
        item_ids = ids.as_text(usable["item_id"].unique())
        has_known_item = (ids.numbers_in(item_ids, catalog) != ids.UNKNOWN).any()
        overlap = {"has_known_item": has_known_item, "first_item": item_ids[:1]}
    yield report(unusable=len(table) - len(usable), **odd, **overlap)
