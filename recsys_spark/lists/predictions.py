"""Predictions for any pairs, known or not."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.base import Source
from recsys_spark.blocks.table import Columns, Table
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.components.new_item_links import NewItemLinks
from recsys_spark.components.rating import main_component, main_of
from recsys_spark.data import requests
from recsys_spark.data.history import UserBlock, Users
from recsys_spark.data.ids import UNKNOWN
from recsys_spark.data.interactions import IdColumn, Interactions
from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import row_of_entry, slices
from recsys_spark.lists.figures import PairFigures
from recsys_spark.methods import collaborative, interest
from recsys_spark.methods.registry import method_named
from recsys_spark.methods.scorers import FactorScorer
from recsys_spark.methods.scoring import Scorer, source_code, source_names

_PAIRS_AT_ONCE = 1_000_000
_MEANS = [source_code(name) for name in ("item_mean", "user_mean", "global_mean")]


def schema(user_id: pa.DataType, item_id: pa.DataType) -> pa.Schema:
    return pa.schema({"user_id": user_id, "item_id": item_id, "prediction": pa.float64(), "source": pa.string()})


def _places_new_items(model: FittedModel) -> bool:
    """The rating model has its own vectors for items without ratings, and the interest model has none."""
    catalog = model.data.catalog
    return model.data.stats.implicit and catalog.table is not None and not catalog.counts.all()


def needs(model: FittedModel) -> Needs:
    method = method_named(model.settings.recommend.method)
    yield main_component(model.data.stats.implicit)
    if _places_new_items(model):
        yield NewItemLinks
    if method.predicts:
        yield from method.needs(model)


@dataclass(frozen=True)
class Predictor:
    """A scorer that predicts, with the main model's answers for the users and items that it does not know."""

    scorer: Scorer
    main: FactorScorer
    new_item_mean: float
    scale: tuple[float, float] | None

    @classmethod
    def of(cls, model: FittedModel, scorer: Scorer | None = None) -> "Predictor":
        """A method that predicts no ratings, such as the default, leaves that to the main model."""
        stats, method = model.data.stats, method_named(model.settings.recommend.method)
        main = interest.scorer(model) if stats.implicit else collaborative.scorer(model)
        if _places_new_items(model):
            factors = main.factors + model[NewItemLinks].carried_over(main.factors)
            main = replace(main, regression=replace(main.regression, factors=factors))
        if scorer is None and method.predicts:
            scorer = method.scorer(model)
        scale = None if stats.implicit else (stats.low, stats.high)
        return cls(scorer if scorer and scorer.rates else main, main, main_of(model).new_item_mean, scale)

    def __call__(self, block: UserBlock, rows: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Clipped predictions and source codes for a block's user rows and item numbers; either may be UNKNOWN."""
        rows = block.history.rater_rows(rows)
        user_known, item_known = rows != UNKNOWN, items != UNKNOWN
        values = np.where(item_known, self.main.means[items], self.new_item_mean)
        sources = np.where(item_known, source_code("item_mean"), source_code("global_mean")).astype(np.uint8)
        only_user, both = user_known & ~item_known, user_known & item_known
        values[only_user] += Users(block, rows[only_user]).bias(self.main.component)
        sources[only_user] = source_code("user_mean")
        values[both], sources[both] = self.scorer.predict(Users(block, rows[both]), items[both])
        return values.clip(*self.scale) if self.scale else values, sources


@dataclass(frozen=True)
class Predicted:
    users: IdColumn
    items: IdColumn
    values: np.ndarray
    sources: np.ndarray


def predict(model: FittedModel, pairs: Source) -> Table[Predicted]:
    """One row for each distinct pair of a table with the standard column names."""
    request = requests.route_pairs(model.data, model.users.runtime, pairs, "pairs")
    predicted = model.users.zip(request.blocks).map(partial(_predict, Predictor.of(model), model.data.catalog.ids))
    return Table(predicted, _rows, schema(**request.types))


def counted(table: Table[Predicted]) -> tuple[Table[Predicted], PairFigures]:
    """Makes the predictions now."""
    blocks, counts = table.blocks.keep(_count)
    pairs, unknown = np.sum(counts, axis=0).tolist()
    return replace(table, blocks=blocks, rows=pairs), PairFigures(pairs, unknown)


def _predict(predictor: Predictor, catalog: pa.Array, both: tuple[UserBlock, Interactions]) -> Predicted:
    block, asked = both
    user, item = np.divmod(np.unique(asked.users.places.astype(np.int64) << 32 | asked.items.places), 1 << 32)
    users, items = IdColumn(asked.users.ids, user.astype(np.int32)), IdColumn(asked.items.ids, item.astype(np.int32))
    return Predicted(
        users, items, *predictor(block, users.numbers_in(block.history.user_ids), items.numbers_in(catalog))
    )


def _count(predicted: Predicted) -> tuple[int, int]:
    return len(predicted.values), int(np.isin(predicted.sources, _MEANS).sum())


def _rows(predicted: Predicted) -> Iterator[Columns]:
    for at in slices(len(predicted.values), _PAIRS_AT_ONCE):
        user_ids, item_ids = (side.ids.take(side.places[at]) for side in (predicted.users, predicted.items))
        yield columns(user_ids, item_ids, predicted.values[at], predicted.sources[at])


def columns(user_ids: pa.Array, item_ids: pa.Array, values: np.ndarray, sources: np.ndarray) -> Columns:
    return {"user_id": user_ids, "item_id": item_ids, "prediction": values, "source": source_names(sources)}


def check_all_pairs(model: FittedModel) -> int:
    """The number of pairs that were neither rated nor seen. Refuses if they are too many to write."""
    stats, most = model.data.stats, model.settings.output.max_pairs
    if (count := stats.users * len(model.data.catalog) - stats.ratings - stats.seen) > most:
        raise InputError(
            f"all_predictions would have {count:,} rows, and output.max_pairs is {most:,}. Raise it, or "
            "leave all_predictions out and give --pairs."
        )
    return count


def predict_all(model: FittedModel) -> Table[UserBlock]:
    """Every pair that was neither rated nor seen. They are predicted on their way out, and never held."""
    stats, rows_of = model.data.stats, partial(_all_rows, Predictor.of(model), model.data.catalog.ids)
    return Table(model.users, rows_of, schema(stats.user_kind.arrow, stats.item_kind.arrow), check_all_pairs(model))


def _all_rows(predictor: Predictor, catalog: pa.Array, block: UserBlock) -> Iterator[Columns]:
    users, at_once = len(block.history), max(1, _PAIRS_AT_ONCE // len(catalog))
    for rows in (np.arange(first, min(first + at_once, users)) for first in range(0, users, at_once)):
        unmet, met = np.ones((len(rows), len(catalog)), bool), Users(block, rows).met
        unmet[row_of_entry(met), met.indices] = False
        user, item = np.nonzero(unmet)
        yield columns(block.history.user_ids.take(rows[user]), catalog.take(item), *predictor(block, rows[user], item))
