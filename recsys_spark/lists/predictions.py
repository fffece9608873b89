"""Predictions for any pairs, known or not."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from recsys_spark.engine.base import Channel, Letter, Source, keep, report
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.rows import Rows
from recsys_spark.ingest import ids, requests
from recsys_spark.ingest.ids import UNKNOWN
from recsys_spark.models.model import Model
from recsys_spark.models.scoring import FactorScorer, Predictor, Users, source_code, source_names

_PAIRS_AT_ONCE = 1_000_000


def schema(user_id: pa.DataType, item_id: pa.DataType) -> pa.Schema:
    return pa.schema({"user_id": user_id, "item_id": item_id, "prediction": pa.float64(), "source": pa.string()})


@dataclass(frozen=True)
class Forecast:
    """A predictor, with the main model's answers for the users and items that it does not know."""

    predictor: Predictor
    main: FactorScorer
    new_item_mean: float
    scale: tuple[float, float] | None

    @classmethod
    def of(cls, model: Model, method: object = None) -> "Forecast":
        facts = model.data.facts
        main = model.factor_scorer(model.main_part, "interest" if facts.implicit else "collaborative")
        new_item_mean = model.part(model.main_part).facts["new_item_mean"]
        predictor = method if isinstance(method, Predictor) and method.rates else main
        return cls(predictor, main, new_item_mean, None if facts.implicit else (facts.low, facts.high))

    @property
    def inputs(self) -> dict[str, Channel]:
        return self.main.inputs | self.predictor.inputs

    def __call__(self, cells: dict[str, Cell], rows: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Clipped predictions and source codes for a block's user rows and item numbers; either may be UNKNOWN."""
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
