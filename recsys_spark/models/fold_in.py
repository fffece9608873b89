"""Newer ratings without retraining: they join the history, and their users are solved again against fixed items."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.engine import cells
from recsys_spark.engine.base import Letter, Source, keep, report
from recsys_spark.engine.cells import Cell
from recsys_spark.ingest import ids, intake
from recsys_spark.ingest.dataset import Facts
from recsys_spark.kernels.arrays import F32, offsets_of, row_of_entry
from recsys_spark.models.model import Model, UserSolver
from recsys_spark.progress import log


def fold_in(model: Model, ratings: Source) -> Model:
    """`ratings` has the standard column names. Ratings of items that the model does not know are left out."""
    model.scorer()  # whatever it lacks is trained on the history that the catalogue's counts describe
    data, facts = model.data, model.data.facts
    with model.stages("folding in the new ratings"):
        try:
            screened = intake.screen(
                data.engine, ratings, model.settings, facts.reading(bool(model.settings.rating_scale))
            )
        except intake.NoRows:
            log.warning("There are no new ratings")
            return model
        cleaned, account = intake.clean(screened, model.settings)
        user_kind = facts.matching(cleaned, screened, "the new ratings")
        # In the order of the trainers, because the rating model stands on the interest model.
        solvers = {name: t.fold_in(model) for name, t in model.trainers.items() if t.fold_in and name in model.parts}
        channels = {name: model.parts[name].users for name in solvers}
        task = partial(_fold_in, solvers, facts, data.catalog.ids)
        step = data.engine.run(task, history=data.history, new=cleaned.kept("history"), **channels)
        sums = step.sums()
    if sums["unknown"]:
        log.warning("Left out %s new rating(s) of items that the model does not know", f"{sums['unknown']:,}")
    if not sums["misfits"]:  # ids from a text file do not turn an integer column into text
        user_kind = replace(user_kind, name=facts.user_kind.name)
    facts = replace(facts, users=int(sums["users"]), ratings=int(sums["ratings"]), user_kind=user_kind)
    # A part with user arrays and no solver needs no training of items, and is made again when it is needed.
    parts = {name: part for name, part in model.parts.items() if not part.users}
    parts |= {name: replace(model.parts[name], users=step.kept(name)) for name in solvers}
    return replace(model, data=replace(data, history=step.kept("history"), facts=facts, intake=account), parts=parts)


def _fold_in(
    solvers: dict[str, UserSolver], facts: Facts, catalog: pa.Array, block: int, history: Cell, new: Cell, **parts: Cell
) -> Iterator[Letter]:
    numbers = ids.numbers_in(new["item_id"], catalog)[new["ratings"].indices]
    known = numbers != ids.UNKNOWN
    active, new_user = np.unique(row_of_entry(new["ratings"])[known], return_inverse=True)
    user_ids, (old_place, changed) = ids.unite([history["user_id"], new["user_id"].take(active)])

    def entries(cell: Cell, user: np.ndarray, item: np.ndarray, which: np.ndarray | slice) -> Cell:
        times = cell["times"] if "times" in cell else np.full(cell["ratings"].nnz, np.nan)
        return {"pair": user.astype(np.int64) << 32 | item, "value": cell["ratings"].data[which], "time": times[which]}

    old = entries(history, old_place[row_of_entry(history["ratings"])], history["ratings"].indices, slice(None))
    merged = _merged(old, entries(new, changed[new_user], numbers[known], known), add=facts.implicit)
    user, item = np.divmod(merged["pair"], 1 << 32)
    indptr = offsets_of(np.bincount(user, minlength=len(user_ids)))
    ratings = csr_matrix((merged["value"], item, indptr), shape=(len(user_ids), len(catalog)))
    yield keep(
        "history", {"user_id": user_ids, "ratings": ratings} | ({"times": merged["time"]} if facts.timed else {})
    )

    solved: dict[str, Cell] = {}
    for name, solve in solvers.items():
        solved[name] = solve(ratings[changed], solved)
        updated = {column: np.zeros((len(user_ids), *values.shape[1:]), F32) for column, values in solved[name].items()}
        for column, values in updated.items():
            values[old_place], values[changed] = parts[name][column], solved[name][column]
        yield keep(name, updated)
    yield report(
        users=len(user_ids),
        ratings=ratings.nnz,
        unknown=np.count_nonzero(~known),
        misfits=int(not facts.user_kind.holds(user_ids)),
    )


def _merged(old: Cell, new: Cell, *, add: bool) -> Cell:
    """The new rating wins unless its time is earlier. Counts add up, unless the time shows that they are already in."""
    _, in_old, in_new = np.intersect1d(old["pair"], new["pair"], assume_unique=True, return_indices=True)
    stale = (np.less_equal if add else np.less)(new["time"][in_new], old["time"][in_old])
    new = new | {"value": new["value"].copy()}
    if add:
        new["value"][in_new] += old["value"][in_old]
    kept_old, kept_new = (
        np.delete(np.arange(len(side["pair"])), gone) for side, gone in ((old, in_old[~stale]), (new, in_new[stale]))
    )
    both = cells.concat([cells.take(old, kept_old), cells.take(new, kept_new)])
    return cells.take(both, np.argsort(both["pair"], kind="stable"))
