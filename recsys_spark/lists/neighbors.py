"""Each item's nearest items, exactly."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.engine.base import Letter, keep, report
from recsys_spark.engine.rows import Rows
from recsys_spark.kernels.arrays import row_dots
from recsys_spark.kernels.topn import NONE, ProductSearch, best_of
from recsys_spark.models.model import Model

_ENTRIES_AT_ONCE = 100_000
_SPARE = 6  # the search ranks by a difference of large terms, so near ties are settled by the distances themselves


@dataclass(frozen=True)
class Space:
    vectors: np.ndarray
    placed: np.ndarray  # which items have a vector


def neighbors(model: Model) -> Rows:
    data = model.data
    space = Space(model.part(model.main_part).items["factors"], data.catalog.counts > 0)
    n = min(model.settings.neighbors.n, len(data.catalog))
    with model.stages("finding neighbours"):
        step = data.engine.run(partial(_nearest, space, space.placed, n, data.catalog.ids, data.engine.blocks))
        count = int(step.sums()["rows"])
    item = data.facts.item_kind.arrow
    schema = pa.schema({"item_id": item, "rank": pa.int32(), "neighbor_id": item, "distance": pa.float64()})
    return Rows(data.engine, step.mail("rows"), schema, count)


def _nearest(space: Space, allowed: np.ndarray, n: int, ids: pa.Array, blocks: int, block: int) -> Iterator[Letter]:
    vectors = space.vectors
    # ‖a − b‖² = ‖a‖² − 2 (a·b − ‖b‖²/2), so the nearest b has the highest a·b − ‖b‖²/2.
    search = ProductSearch(vectors, -row_dots(vectors, vectors) / 2, allowed)
    mine, written, at_once = np.flatnonzero(space.placed)[block::blocks], 0, max(1, _ENTRIES_AT_ONCE // n)
    for first in range(0, len(mine), at_once):
        items = mine[first : first + at_once]
        itself = csr_matrix((np.ones(len(items)), items, np.arange(len(items) + 1)), shape=(len(items), len(vectors)))
        near = search.best(vectors[items], n + _SPARE, itself).columns
        gaps = vectors[near] - vectors[items, None]
        distances = np.sqrt(np.einsum("nmk,nmk->nm", gaps, gaps))
        near, closeness = best_of(near, np.where(near == NONE, -np.inf, -distances), n)
        found = item, place = np.nonzero(near != NONE)
        pair = {"item_id": ids.take(items[item]), "neighbor_id": ids.take(near[found])}
        yield keep("rows", pair | {"rank": place + 1, "distance": np.abs(closeness[found])})
        written += len(item)
    yield report(rows=written)
