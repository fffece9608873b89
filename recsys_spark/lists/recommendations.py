"""The `recommendations` table."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.engine.base import Letter, Source, keep, report
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.rows import Rows
from recsys_spark.ingest import ids, requests
from recsys_spark.kernels.topn import NONE
from recsys_spark.lists import predictions
from recsys_spark.lists.lister import Lister
from recsys_spark.lists.predictions import Forecast
from recsys_spark.lists.rules import Rules, exclusion_overlap, require_exclusion_overlap
from recsys_spark.models.model import Model
from recsys_spark.models.scoring import SOURCES, Hybrid, source_names
from recsys_spark.progress import log


@dataclass(frozen=True)
class Lists:
    recommendations: Rows
    predictions: Rows  # of the recommended pairs
    figures: dict[str, Any]


def recommend(model: Model, rules: Rules, users: Source | None = None) -> Lists:
    """Lists for the users of a table with the standard column name, or for all users of the model."""
    data, scorer, because = model.data, model.scorer(), model.settings.recommend.because
    if model.settings.hybrid.methods and not isinstance(scorer, Hybrid):
        log.warning("hybrid.methods has no effect, because recommend.method is '%s'", model.settings.recommend.method)
    lister, forecast = Lister.of(model, scorer, rules), Forecast.of(model, scorer)
    with model.stages("making lists"):
        request = None if users is None else requests.route(data, users, "users")
        task, pieces = partial(_recommend, lister, forecast, because), request.pieces if request else None
        step = data.engine.run(task, pieces=pieces, history=data.history, **lister.inputs | forecast.inputs)
        sums = step.sums()
    require_exclusion_overlap(sums)
    types = request.types["user_id"] if request else data.facts.user_kind.arrow, data.facts.item_kind.arrow
    columns = {"user_id": types[0], "rank": pa.int32(), "item_id": types[1], "score": pa.float64()}
    columns |= {"predicted_rating": pa.float64(), "source": pa.string()} | (
        {"because": pa.list_(types[1])} if because else {}
    )

    figures: dict[str, Any] = {name: int(sums[name]) for name in ("users", "unknown_users", "users_without_list")}
    figures["coverage"] = round(np.count_nonzero(sums["shown"]) / np.count_nonzero(rules.allowed), 6)
    figures["rows_by_source"] = {name: int(rows) for name, rows in zip(SOURCES, sums["sources"], strict=True) if rows}
    if figures["unknown_users"] == figures["users"] > 0:
        log.warning(
            "The model knows none of the %s users asked for. Are their ids spelt as in the ratings?", figures["users"]
        )
    rows = int(sums["sources"].sum())
    return Lists(
        Rows(data.engine, step.mail("lists"), pa.schema(columns), rows),
        Rows(data.engine, step.mail("predictions"), predictions.schema(*types), rows),
        figures,
    )


def _recommend(
    lister: Lister, forecast: Forecast, because: bool, block: int, pieces: list[Cell] | None = None, **cells: Cell
) -> Iterator[Letter]:
    user_ids = cells["history"]["user_id"] if pieces is None else ids.unite_pieces(pieces, "user")[0]
    shown, by_source, unknown, unlisted = np.zeros(len(lister.catalog), bool), np.zeros(len(SOURCES), np.int64), 0, 0
    for batch, users, picks in lister.lists(cells, user_ids):
        filled = user, place = np.nonzero(picks.items != NONE)
        items = picks.items[filled]
        values, sources = forecast(cells, users.rows[user], items)
        pair = {"user_id": user_ids[batch].take(user), "item_id": lister.catalog.take(items)}
        entry = {"rank": place + 1, "score": picks.scores[filled], "source": source_names(picks.sources[filled])}
        entry["predicted_rating"] = values if forecast.scale else np.full(len(values), np.nan)
        yield keep("lists", pair | entry | ({"because": lister.reasons(users, picks)} if because else {}))
        yield keep("predictions", pair | {"prediction": values, "source": source_names(sources)})
        shown[items] = True
        by_source += np.bincount(picks.sources[filled], minlength=len(SOURCES))
        unknown += int(np.count_nonzero(users.rows == ids.UNKNOWN))
        empty = users[picks.items[:, 0] == NONE]  # a user who has seen everything cannot have a list
        unlisted += len(empty) - int(
            np.count_nonzero(np.diff(empty[empty.rows != ids.UNKNOWN].met.indptr) == len(shown))
        )
    overlap = exclusion_overlap(cells, user_ids)
    yield report(
        users=len(user_ids),
        unknown_users=unknown,
        users_without_list=unlisted,
        shown=shown,
        sources=by_source,
        **overlap,
    )
