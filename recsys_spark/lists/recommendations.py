"""A list for each user: the method's best unseen items, filled up from the fallback."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.engine.base import Channel, Letter, Source, keep, report
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.rows import Rows
from recsys_spark.ingest import ids, requests
from recsys_spark.ingest.ids import UNKNOWN
from recsys_spark.kernels.arrays import offsets_of
from recsys_spark.kernels.topn import NONE
from recsys_spark.lists import predictions
from recsys_spark.lists.methods import scorer_for
from recsys_spark.lists.predictions import Forecast
from recsys_spark.models.model import Model
from recsys_spark.models.registry import FALLBACKS
from recsys_spark.models.scoring import Limits, Picks, Scorer, Users, source_names

_ENTRIES_AT_ONCE = 500_000


@dataclass(frozen=True)
class Lists:
    recommendations: Rows
    predictions: Rows  # of the recommended pairs
    figures: dict[str, int]


@dataclass(frozen=True)
class Lister:
    scorer: Scorer
    fallback: Scorer
    allowed: np.ndarray
    n: int

    @classmethod
    def of(cls, model: Model, scorer: Scorer, fallback: Scorer | None = None) -> "Lister":
        settings, items = model.settings.recommend, len(model.data.catalog)
        return cls(
            scorer, fallback or FALLBACKS[settings.fallback](model), np.ones(items, bool), min(settings.n, items)
        )

    @property
    def inputs(self) -> dict[str, Channel]:
        return self.scorer.inputs

    def lists(self, cells: dict[str, Cell], rows: np.ndarray) -> Iterator[tuple[int, Picks]]:
        """Lists for a block's user rows, which may be UNKNOWN, in bounded batches, each with its first place."""
        at_once = max(1, _ENTRIES_AT_ONCE // self.n)
        for first in range(0, len(rows), at_once):
            yield first, self._picks(cells, rows[first : first + at_once])

    def _picks(self, cells: dict[str, Cell], rows: np.ndarray) -> Picks:
        known = rows != UNKNOWN
        users = Users(cells, rows)
        seen = users[known].ratings
        counts = np.zeros(len(rows), np.int64)
        counts[known] = np.diff(seen.indptr)
        limits = Limits(
            self.allowed, csr_matrix((seen.data, seen.indices, offsets_of(counts)), (len(rows), seen.shape[1]))
        )
        picks = Picks.empty(len(rows), self.n)
        picks.put(known, self.scorer.shortlist(users[known], self.n, limits.for_rows(known)))
        picks.put(~known, self.fallback.shortlist(users[~known], self.n, limits.for_rows(~known)))
        return picks


def recommend(model: Model, users: Source | None = None) -> Lists:
    """Lists for the users of a table with the standard column name, or for all users of the model."""
    data, scorer = model.data, scorer_for(model)
    lister, forecast = Lister.of(model, scorer), Forecast.of(model, scorer)
    with model.stages("making lists"):
        request = None if users is None else requests.route(data, users, "users")
        step = data.engine.run(
            partial(_recommend, lister, forecast, data.catalog.ids),
            pieces=request.pieces if request else None,
            history=data.history,
            **lister.inputs | forecast.inputs,
        )
        sums = step.sums()
    types = request.types["user_id"] if request else data.facts.user_kind.arrow, data.facts.item_kind.arrow
    columns = {"user_id": types[0], "rank": pa.int32(), "item_id": types[1], "score": pa.float64()}
    columns |= {"predicted_rating": pa.float64(), "source": pa.string()}
    return Lists(
        Rows(data.engine, step.mail("lists"), pa.schema(columns), int(sums["rows"])),
        Rows(data.engine, step.mail("predictions"), predictions.schema(*types), int(sums["rows"])),
        {name: int(sums[name]) for name in ("users", "unknown_users")},
    )


def _recommend(
    lister: Lister, forecast: Forecast, catalog: pa.Array, block: int, pieces: list[Cell] | None = None, **cells: Cell
) -> Iterator[Letter]:
    user_ids = cells["history"]["user_id"] if pieces is None else ids.unite_pieces(pieces, "user")[0]
    rows = ids.numbers_in(user_ids, cells["history"]["user_id"])
    written = 0
    for first, picks in lister.lists(cells, rows):
        filled = user, place = np.nonzero(picks.items != NONE)
        items = picks.items[filled]
        values, sources = forecast(cells, rows[first + user], items)
        pair = {"user_id": user_ids.take(first + user), "item_id": catalog.take(items)}
        rating = values if forecast.scale else np.full(len(values), np.nan)
        entry = {"rank": place + 1, "score": picks.scores[filled], "source": source_names(picks.sources[filled])}
        yield keep("lists", pair | entry | {"predicted_rating": rating})
        yield keep("predictions", pair | {"prediction": values, "source": source_names(sources)})
        written += len(items)
    yield report(rows=written, users=len(rows), unknown_users=np.count_nonzero(rows == UNKNOWN))
