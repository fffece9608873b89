"""The `also_liked` table: association rules between pairs of items."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.blocks.table import Table
from recsys_spark.components import likes
from recsys_spark.components.item_sums import ItemRows
from recsys_spark.components.model import FittedModel
from recsys_spark.config.settings import AlsoLiked
from recsys_spark.kernels.arrays import keep_entries, offsets_of, row_of_entry, with_data
from recsys_spark.kernels.topn import NONE, largest_by_row
from recsys_spark.lists.rules import ItemRules


def also_liked(model: FittedModel, rules: ItemRules) -> Table[Any]:
    data, settings, counts = model.data, model.settings.also_liked, likes.like_counts(model)
    found = likes.liked_together(
        model, counts >= settings.min_count, partial(_strongest, counts, rules.allowed, settings)
    )
    item, other, together = row_of_entry(found), found.indices, found.data.astype(np.int64)
    order = np.lexsort((other, -_merit(together, counts[other], settings), item))
    other, together = other[order], together[order]
    confidence = together / counts[item]
    columns = {
        "item_id": data.catalog.ids.take(item),
        "rank": np.arange(len(item)) - found.indptr[item] + 1,
        "also_liked_id": data.catalog.ids.take(other),
        "count": together,
    }
    measures = {
        "support": together / data.stats.raters,
        "confidence": confidence,
        "lift": confidence * data.stats.raters / counts[other],
    }
    kind = data.stats.item_kind.arrow
    types = {"item_id": kind, "rank": pa.int32(), "also_liked_id": kind, "count": pa.int64()}
    return Table.held(columns | measures, pa.schema(types | dict.fromkeys(measures, pa.float64())))


def _merit(together: np.ndarray, others_likes: np.ndarray, settings: AlsoLiked) -> np.ndarray:
    """Within one item's row, confidence goes as the count, and lift as the count over the other item's."""
    return np.asarray(together / others_likes if settings.rank_by == "lift" else together, np.float32)


def _strongest(counts: np.ndarray, allowed: np.ndarray, settings: AlsoLiked, summed: ItemRows) -> csr_matrix:
    together = summed.rows
    is_another = summed.items[row_of_entry(together)] != together.indices
    together = keep_entries(together, (together.data >= settings.min_count) & allowed[together.indices] & is_another)
    merit = with_data(together, _merit(together.data, counts[together.indices], settings))
    others = largest_by_row(merit, settings.n).columns
    real = others != NONE
    kept = together[np.arange(len(others))[:, None], others.clip(0)].toarray()
    return csr_matrix((kept[real], others[real], offsets_of(real.sum(axis=1))), together.shape)
