"""From a ratings table to described histories, with an account of every row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from recsys_spark.config.settings import Settings
from recsys_spark.engine.base import Engine, Letter, Source, Step, keep
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.rows import Rows
from recsys_spark.errors import InputError
from recsys_spark.ingest import history, screening
from recsys_spark.ingest.columns import id_type
from recsys_spark.ingest.ids import IdKind
from recsys_spark.ingest.scale import Reading, Spread, interpret
from recsys_spark.progress import log

Divide = Callable[[list[Cell]], list[np.ndarray]]  # for each piece of a block, which of its rows are held out


class NoRows(InputError):
    pass


@dataclass(frozen=True)
class Screened:
    step: Step  # its mail is `pieces`
    chunks: list[Cell]
    reading: Reading
    clock: tuple[float, int]  # as `screening.clock_of` gives it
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
    reading = reading or interpret(Spread.of(chunks) if valued else None, settings)
    kinds = IdKind.of(id_type(ratings, "user_id")), IdKind.of(id_type(ratings, "item_id"))
    return Screened(
        step, chunks, replace(reading, counted=reading.counted and valued), screening.clock_of(chunks), kinds
    )


def clean(screened: Screened, settings: Settings, divide: Divide | None = None) -> tuple[Step, Intake]:
    """The step keeps `history` and, with `divide`, `held_out`."""
    engine, mail = screened.step.engine, {name: screened.step.mail(name) for name in ("pieces", "rejected")}
    cleaned = engine.run(partial(_clean, screened.reading, screened.clock, engine.blocks, divide), **mail)
    engine.release(*mail.values())
    blocks = list(cleaned.reports())
    reasons = screening.count_rejected(screened.chunks + blocks, screened.rows, settings.input.max_rejected)
    for reason, count in reasons.items():
        log.warning("Set aside %s row(s): %s", f"{count:,}", reason)
    rejected = Rows(engine, cleaned.mail("rejected"), screening.REJECTED, sum(reasons.values()))
    repeats = sum(int(block["repeats"]) for block in blocks)
    return cleaned, Intake(screened.rows, repeats, reasons, rejected, Spread.of(blocks))


def _clean(
    reading: Reading,
    clock: tuple[float, int],
    blocks: int,
    divide: Divide | None,
    block: int,
    pieces: list[Cell],
    rejected: list[Cell],
) -> Iterator[Letter]:
    pieces, strays = history.within_scale(reading, clock, pieces)
    yield from (keep("rejected", cell) for cell in rejected + strays)
    repeats = sum(len(piece["user"]) for piece in pieces)
    if divide:
        marked = list(zip(pieces, divide(pieces), strict=True))
        held_out, values = history.merge([history.rows_of(piece, held) for piece, held in marked], add=reading.implicit)
        yield keep("held_out", held_out)
        pieces, repeats = [history.rows_of(piece, ~held) for piece, held in marked], repeats - len(values)
    merged, values = history.merge(pieces, add=reading.implicit)
    yield from history.describe(merged, values, blocks, repeats=repeats - len(values), **screening.tally(strays))
