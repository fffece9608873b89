"""Newer ratings without retraining: they join the history, and their users are solved again against fixed items."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.engine import cells
from recsys_spark.engine.base import Letter, Source, keep, report
from recsys_spark.engine.cells import Cell
from recsys_spark.errors import InputError
from recsys_spark.ingest import history as histories
from recsys_spark.ingest import ids, intake
from recsys_spark.ingest.dataset import Facts
from recsys_spark.kernels.arrays import F32, row_of_entry
from recsys_spark.models.model import Model, UserSolver
from recsys_spark.progress import log

_MATRICES = ("ratings", "seen")


def fold_in(model: Model, ratings: Source) -> Model:
    """`ratings` has the standard column names. Ratings of items that the model does not know are left out."""
    model.scorer()  # whatever it lacks is trained on the history that the catalogue's counts describe
    data, facts = model.data, model.data.facts
    with model.stages("folding in the new ratings"):
        try:
            screened = intake.screen(data.engine, ratings, model.settings, facts.reading(model.settings))
        except intake.NoRows:
            log.warning("There are no new ratings")
            return model
        adds_up = facts.implicit and facts.timed
        counted = intake.Counted(data.history, partial(_already_counted, data.catalog.ids)) if adds_up else None
        cleaned, account = intake.clean(screened, model.settings, counted=counted)
        user_kind = facts.matching(cleaned, screened, "the new ratings")
        # In the order of the trainers, because the rating model stands on the interest model.
        solvers = {name: t.fold_in(model) for name, t in model.trainers.items() if t.fold_in and name in model.parts}
        channels = {name: model.parts[name].users for name in solvers}
        task = partial(_fold_in, solvers, facts, data.catalog.ids)
        step = data.engine.run(task, history=data.history, new=cleaned.kept("history"), **channels)
        sums = step.sums()
    if not sums["known"]:
        raise InputError(
            f"The model knows none of the items in the new ratings: its ids are like {data.catalog.ids[0].as_py()!r}. "
            "Spell the ids alike, or train again if the items are new."
        )
    if sums["unknown"]:
        log.warning("Left out %s new rating(s) of items that the model does not know", f"{sums['unknown']:,}")
    if not sums["misfits"]:  # ids from a text file do not turn an integer column into text
        user_kind = replace(user_kind, name=facts.user_kind.name)
    sizes: dict[str, Any] = {name: int(sums[name]) for name in ("users", "users_without_ratings", "ratings", "seen")}
    facts = replace(facts, user_kind=user_kind, **sizes)
    # A part with user arrays and no solver needs no training of items, and is made again when it is needed.
    parts = {name: part for name, part in model.parts.items() if not part.users}
    parts |= {name: replace(model.parts[name], users=step.kept(name)) for name in solvers}
    return replace(model, data=replace(data, history=step.kept("history"), facts=facts, intake=account), parts=parts)


def _already_counted(catalog: pa.Array, history: Cell, pieces: list[Cell]) -> list[np.ndarray]:
    """For each piece, the rows that are no later than the last event that the history has of their pair."""
    ratings, width = history["ratings"], len(catalog)
    pairs = row_of_entry(ratings).astype(np.int64) * width + ratings.indices
    order = np.argsort(pairs)
    # A last pair above all others gives every search a place to end.
    pairs, times = np.append(pairs[order], np.iinfo(np.int64).max), np.append(history["times"][order], np.nan)
    (user_ids, user), (item_ids, item) = ids.unite_pieces(pieces, "user"), ids.unite_pieces(pieces, "item")
    user, item = ids.numbers_in(user_ids, history["user_id"])[user], ids.numbers_in(item_ids, catalog)[item]
    asked = np.where((user == ids.UNKNOWN) | (item == ids.UNKNOWN), -1, user.astype(np.int64) * width + item)
    place = np.searchsorted(pairs, asked)
    saved_times = np.where(pairs[place] == asked, times[place], np.nan)
    by_piece = np.split(saved_times, np.cumsum([len(piece["user"]) for piece in pieces], dtype=np.int64))[:-1]
    return [piece.get("time", np.nan) <= saved for piece, saved in zip(pieces, by_piece, strict=True)]


def _entries(cell: Cell, name: str, user_rows: np.ndarray, item_numbers: np.ndarray, width: int) -> Cell:
    """The entries of a history's `ratings` or `seen`, renumbered, and less those of unknown items."""
    matrix = cell[name]
    user, item = user_rows[row_of_entry(matrix)], item_numbers[matrix.indices]
    times = cell["times"] if name == "ratings" and "times" in cell else np.full(matrix.nnz, np.nan)
    entries = {"pair": user.astype(np.int64) * width + item, "value": matrix.data, "time": times}
    return cells.take(entries, np.flatnonzero(item != ids.UNKNOWN))


def _fold_in(
    solvers: dict[str, UserSolver], facts: Facts, catalog: pa.Array, block: int, history: Cell, new: Cell, **parts: Cell
) -> Iterator[Letter]:
    width, numbers = len(catalog), ids.numbers_in(new["item_id"], catalog)
    of_known_items = [row_of_entry(new[name])[numbers[new[name].indices] != ids.UNKNOWN] for name in _MATRICES]
    active = np.unique(np.concatenate(of_known_items))
    user_ids, (old_place, _) = ids.unite([history["user_id"], new["user_id"].take(active)])
    new_place, shape = ids.numbers_in(new["user_id"], user_ids), (len(user_ids), width)

    old_rated, old_seen = (_entries(history, name, old_place, np.arange(width), width) for name in _MATRICES)
    new_rated, new_seen = (_entries(new, name, new_place, numbers, width) for name in _MATRICES)
    merged = _merged(old_rated, new_rated, add=facts.implicit)
    ratings = histories.matrix_of(merged["pair"], merged["value"], shape)
    seen = histories.seen_matrix(np.concatenate([old_seen["pair"], new_seen["pair"]]), merged["pair"], shape)
    joined = {"user_id": user_ids, "ratings": ratings, "seen": seen}
    yield keep("history", joined | ({"times": merged["time"]} if facts.timed else {}))

    changed = np.unique(new_rated["pair"] // width)
    solved: dict[str, Cell] = {}
    for name, solve in solvers.items():
        solved[name] = solve(ratings[changed], solved)
        updated = {column: np.zeros((len(user_ids), *values.shape[1:]), F32) for column, values in solved[name].items()}
        for column, values in updated.items():
            values[old_place], values[changed] = parts[name][column], solved[name][column]
        yield keep(name, updated)
    known = len(new_rated["pair"]) + len(new_seen["pair"])
    yield report(
        users=len(user_ids),
        users_without_ratings=np.count_nonzero(histories.rating_counts(joined) == 0),
        ratings=ratings.nnz,
        seen=seen.nnz,
        known=known,
        unknown=histories.pair_count(new) - known,
        misfits=int(not facts.user_kind.holds(user_ids)),
    )


def _merged(old: Cell, new: Cell, *, add: bool) -> Cell:
    """The new rating wins unless its time is earlier. Counts add up; those that were already in are gone by now."""
    _, in_old, in_new = np.intersect1d(old["pair"], new["pair"], assume_unique=True, return_indices=True)
    stale = (new["time"][in_new] < old["time"][in_old]) & (not add)
    new = new | {name: new[name].copy() for name in ("value", "time")}
    if add:
        new["value"][in_new] += old["value"][in_old]
        new["time"][in_new] = np.fmax(new["time"][in_new], old["time"][in_old])
    kept_old, kept_new = (
        np.delete(np.arange(len(side["pair"])), gone) for side, gone in ((old, in_old[~stale]), (new, in_new[stale]))
    )
    both = cells.concat([cells.take(old, kept_old), cells.take(new, kept_new)])
    return cells.take(both, np.argsort(both["pair"], kind="stable"))
