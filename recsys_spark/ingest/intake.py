"""From a ratings table to described histories, with an account of every row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from recsys_spark.config.settings import Settings
from recsys_spark.engine.base import Channel, Engine, Letter, Source, Step, keep
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.rows import Rows
from recsys_spark.errors import InputError
from recsys_spark.ingest import history, screening
from recsys_spark.ingest.clock import Clock, clock_of
from recsys_spark.ingest.columns import id_type
from recsys_spark.ingest.ids import IdKind
from recsys_spark.ingest.scale import Reading, interpret, require_fit
from recsys_spark.ingest.spread import Spread
from recsys_spark.progress import log

Divide = Callable[[list[Cell]], list[np.ndarray]]  # for each piece of a block, which of its rows are held out
Among = Callable[[Cell, list[Cell]], list[np.ndarray]]  # for each piece, which of its rows a block's history holds


@dataclass(frozen=True)
class Counted:
    """Events that a model has counted already."""

    history: Channel
    among: Among


class NoRows(InputError):
    pass


@dataclass(frozen=True)
class Screened:
    step: Step  # its mail is `pieces`
    chunks: list[Cell]
    reading: Reading
    clock: Clock
    kinds: tuple[IdKind, IdKind]

    @property
    def rows(self) -> int:
        return sum(int(chunk["rows"]) for chunk in self.chunks)


@dataclass(frozen=True)
class Intake:
    """What became of the rows that were read."""

    read: int
    duplicates: int
    reasons: dict[str, int]
    rejected: Rows
    spread: Spread

    def counts(self) -> dict[str, int]:
        used = self.read - self.duplicates - self.rejected.count
        return {"read": self.read, "used": used, "duplicates": self.duplicates, "rejected": self.rejected.count}


def screen(engine: Engine, ratings: Source, settings: Settings, reading: Reading | None = None) -> Screened:
    """`ratings` has the standard column names. `reading` is that of other ratings which these must go with."""
    step = engine.scatter(ratings, partial(screening.screen, settings, engine.blocks))
    chunks = list(step.reports())
    if not chunks:
        raise NoRows("The ratings have no rows. Check the path, and any filter.")
    screening.count_rejected(chunks, sum(int(chunk["rows"]) for chunk in chunks), settings.input.max_rejected)
    valued = "levels" in chunks[0]
    if reading and not reading.implicit and not valued:
        raise InputError("These ratings have no rating column, but the training ratings have one. Set columns.rating.")
    if reading and valued:
        require_fit(Spread.of(chunks), reading)
    reading = reading or interpret(Spread.of(chunks) if valued else None, settings)
    kinds = IdKind.of(id_type(ratings, "user_id")), IdKind.of(id_type(ratings, "item_id"))
    return Screened(step, chunks, replace(reading, counted=reading.counted and valued), clock_of(chunks), kinds)


def clean(
    screened: Screened, settings: Settings, divide: Divide | None = None, counted: Counted | None = None
) -> tuple[Step, Intake]:
    """The step keeps `history` and, with `divide`, `held_out`."""
    engine, mail = screened.step.engine, {name: screened.step.mail(name) for name in ("pieces", "rejected")}
    task = partial(_clean, screened.reading, screened.clock, engine.blocks, divide, counted.among if counted else None)
    cleaned = engine.run(task, saved=counted.history if counted else None, **mail)
    engine.release(*mail.values())
    blocks = list(cleaned.reports())
    reasons = screening.count_rejected(screened.chunks + blocks, screened.rows, settings.input.max_rejected)
    for reason, count in reasons.items():
        log.warning("Set aside %s row(s): %s", f"{count:,}", reason)
    if wild := sum(int(block["wild_times"]) for block in blocks):
        log.warning("%s row(s) have a time thousands of years away, and are read as having none", f"{wild:,}")
    rejected = Rows(engine, cleaned.mail("rejected"), screening.REJECTED, sum(reasons.values()))
    repeats = sum(int(block["repeats"]) for block in blocks)
    return cleaned, Intake(screened.rows, repeats, reasons, rejected, Spread.of(blocks))


def _clean(
    reading: Reading,
    clock: Clock,
    blocks: int,
    divide: Divide | None,
    counted_among: Among | None,
    block: int,
    pieces: list[Cell],
    rejected: list[Cell],
    saved: Cell | None = None,
) -> Iterator[Letter]:
    wild_times = sum(clock.count_wild(piece) for piece in pieces if "time" in piece)
    pieces, strays = history.within_scale(reading, clock, pieces)
    yield from (keep("rejected", cell) for cell in rejected + strays)
    repeats = sum(len(piece["user"]) for piece in pieces)
    if counted_among and saved:
        # Row by row, before repeats are added up: the sum would carry old events along with a new one.
        for piece, counted in zip(pieces, counted_among(saved, pieces), strict=True):
            piece["value"] = np.where(counted, history.ONLY_SEEN, piece["value"])
    if divide:
        marked = list(zip(pieces, divide(pieces), strict=True))
        held_out, _ = history.merge([history.rows_of(piece, held) for piece, held in marked], add=reading.implicit)
        yield keep("held_out", held_out)
        pieces, repeats = (
            [history.rows_of(piece, ~held) for piece, held in marked],
            repeats - history.pair_count(held_out),
        )
    merged, values = history.merge(pieces, add=reading.implicit)
    repeats -= history.pair_count(merged)
    yield from history.describe(
        merged, values, blocks, repeats=repeats, wild_times=wild_times, **screening.tally(strays)
    )
