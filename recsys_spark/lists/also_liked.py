"""The `also_liked` table: association rules between pairs of items."""

from functools import partial

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.config.settings import AlsoLiked
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.rows import Rows
from recsys_spark.kernels.arrays import keep_entries, row_of_entry, with_data
from recsys_spark.kernels.topn import NONE, largest_by_row
from recsys_spark.lists.rules import Rules
from recsys_spark.models import likes
from recsys_spark.models.model import Model


def also_liked(model: Model, rules: Rules) -> Rows:
    data, settings = model.data, model.settings.also_liked
    with model.stages("finding what was also liked"):
        counts = likes.like_counts(data)
        found = likes.liked_together(
            data, counts >= settings.min_count, partial(_strongest, counts, rules.allowed, settings)
        )
    filled = item, place = np.nonzero(found["other"] != NONE)
    other, together = found["other"][filled], found["count"][filled].astype(np.int64)
    confidence = together / counts[item]
    cell = {
        "item_id": data.catalog.ids.take(item),
        "rank": place + 1,
        "also_liked_id": data.catalog.ids.take(other),
        "count": together,
    }
    measures = {
        "support": together / data.facts.raters,
        "confidence": confidence,
        "lift": confidence * data.facts.raters / counts[other],
    }
    kind = data.facts.item_kind.arrow
    columns = {"item_id": kind, "rank": pa.int32(), "also_liked_id": kind, "count": pa.int64()}
    return Rows.held(data.engine, cell | measures, pa.schema(columns | dict.fromkeys(measures, pa.float64())))


def _strongest(
    counts: np.ndarray, allowed: np.ndarray, settings: AlsoLiked, items: np.ndarray, together: csr_matrix
) -> Cell:
    usable = (
        (together.data >= settings.min_count)
        & allowed[together.indices]
        & (items[row_of_entry(together)] != together.indices)
    )
    together = keep_entries(together, usable)
    # Within one item's row, confidence goes as the count, and lift as the count over the other item's.
    merit = together.data / (counts[together.indices] if settings.rank_by == "lift" else 1)
    other = largest_by_row(with_data(together, merit), settings.n).columns
    count = together[np.arange(len(items))[:, None], other.clip(0)].toarray()
    return {"other": other, "count": count}
