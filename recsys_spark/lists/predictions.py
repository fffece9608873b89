"""Predictions for any pairs, known or not."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from recsys_spark.engine.base import Channel, Letter, Source, keep, report
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.rows import Rows
from recsys_spark.errors import InputError
from recsys_spark.ingest import ids, requests
from recsys_spark.ingest.history import rater_rows
from recsys_spark.ingest.ids import UNKNOWN
from recsys_spark.kernels.arrays import row_of_entry
from recsys_spark.models import interest, rating
from recsys_spark.models.model import Model
from recsys_spark.models.scorers import FactorScorer
from recsys_spark.models.scoring import Scorer, Users, source_code, source_names

_PAIRS_AT_ONCE = 1_000_000


def schema(user_id: pa.DataType, item_id: pa.DataType) -> pa.Schema:
    return pa.schema({"user_id": user_id, "item_id": item_id, "prediction": pa.float64(), "source": pa.string()})


@dataclass(frozen=True)
class Forecast:
    """A predictor, with the main model's answers for the users and items that it does not know."""

    predictor: Scorer
    main: FactorScorer
    new_item_mean: float
    scale: tuple[float, float] | None

    @classmethod
    def of(cls, model: Model, method: Scorer | None = None) -> "Forecast":
        """A method that predicts no ratings, such as the default, leaves that to the main model."""
        facts = model.data.facts
        main = (interest if facts.implicit else rating).scorer(model)
        new_item_mean = model.part(model.main_part).facts["new_item_mean"]
        if method is None and model.settings.recommend.method in ("content", "weighted", "sequential"):
            method = model.scorer()
        predictor = method if method and method.rates else main
        return cls(predictor, main, new_item_mean, None if facts.implicit else (facts.low, facts.high))

    @property
    def inputs(self) -> dict[str, Channel]:
        return self.main.inputs | self.predictor.inputs

    def __call__(self, cells: dict[str, Cell], rows: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Clipped predictions and source codes for a block's user rows and item numbers; either may be UNKNOWN."""
        rows = rater_rows(cells["history"], rows)
        user_known, item_known = rows != UNKNOWN, items != UNKNOWN
        values = np.where(item_known, self.main.means[items], self.new_item_mean)
        sources = np.where(item_known, source_code("item_mean"), source_code("global_mean"))
        only_user, both = user_known & ~item_known, user_known & item_known
        values[only_user] += Users(cells, rows[only_user]).of(self.main.part, "bias")
        sources[only_user] = source_code("user_mean")
        values[both], sources[both] = self.predictor.predict(Users(cells, rows[both]), items[both])
        return values.clip(*self.scale) if self.scale else values, sources


def predict(model: Model, pairs: Source) -> Rows:
    """One row for each distinct pair of a table with the standard column names."""
    data, forecast = model.data, Forecast.of(model)
    with model.stages("predicting"):
        request = requests.route(data, pairs, "pairs")
        task = partial(_predict, forecast, data.catalog.ids)
        step = data.engine.run(task, pieces=request.pieces, history=data.history, **forecast.inputs)
        data.engine.release(request.pieces)
        return Rows(data.engine, step.mail("rows"), schema(**request.types), int(step.sums()["rows"]))


def _predict(forecast: Forecast, catalog: pa.Array, block: int, pieces: list[Cell], **cells: Cell) -> Iterator[Letter]:
    (user_ids, user), (item_ids, item) = ids.unite_pieces(pieces, "user"), ids.unite_pieces(pieces, "item")
    pairs = np.unique(user.astype(np.int64) << 32 | item)
    rows, numbers = ids.numbers_in(user_ids, cells["history"]["user_id"]), ids.numbers_in(item_ids, catalog)
    for first in range(0, len(pairs), _PAIRS_AT_ONCE):
        user, item = np.divmod(pairs[first : first + _PAIRS_AT_ONCE], 1 << 32)
        values, sources = forecast(cells, rows[user], numbers[item])
        pair = {"user_id": user_ids.take(user), "item_id": item_ids.take(item)}
        yield keep("rows", pair | {"prediction": values, "source": source_names(sources)})
    yield report(rows=len(pairs))


def check_all_pairs(model: Model) -> int:
    """The number of pairs that were neither rated nor seen. Refuses if they are too many to write."""
    data, most = model.data, model.settings.output.max_pairs
    if (count := data.facts.users * len(data.catalog) - data.facts.ratings - data.facts.seen) > most:
        raise InputError(
            f"all_predictions would have {count:,} rows, and output.max_pairs is {most:,}. Raise it, or "
            "leave all_predictions out and give --pairs."
        )
    return count


def predict_all(model: Model) -> Rows:
    """Every pair that was neither rated nor seen. They are kept as a matrix, and become rows only on their way out."""
    data, forecast, count = model.data, Forecast.of(model), check_all_pairs(model)
    with model.stages("predicting all pairs"):
        step = data.engine.run(partial(_predict_all, forecast), history=data.history, **forecast.inputs)
    types = data.facts.user_kind.arrow, data.facts.item_kind.arrow
    return Rows(data.engine, step.mail("matrices"), schema(*types), count, partial(_pair_rows, data.catalog.ids))


def _predict_all(forecast: Forecast, block: int, **cells: Cell) -> Iterator[Letter]:
    ratings = cells["history"]["ratings"]
    (users, items), at_once = ratings.shape, max(1, _PAIRS_AT_ONCE // ratings.shape[1])
    for rows in (np.arange(first, min(first + at_once, users)) for first in range(0, users, at_once)):
        values, sources = forecast(cells, np.repeat(rows, items), np.tile(np.arange(items), len(rows)))
        values, seen = values.astype(np.float32).reshape(len(rows), items), Users(cells, rows).met
        values[row_of_entry(seen), seen.indices] = np.nan
        yield keep(
            "matrices",
            {"user_id": cells["history"]["user_id"].take(rows), "values": values, "sources": sources[::items]},
        )


def _pair_rows(catalog: pa.Array, cell: Cell) -> Cell:
    unrated = user, item = np.nonzero(~np.isnan(cell["values"]))
    pair = {"user_id": cell["user_id"].take(user), "item_id": catalog.take(item)}
    return pair | {"prediction": cell["values"][unrated], "source": source_names(cell["sources"][user])}
