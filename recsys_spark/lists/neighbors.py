"""Each item's nearest items, exactly."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.engine.base import Letter, keep, report
from recsys_spark.engine.rows import Rows
from recsys_spark.kernels.arrays import F32, row_dots, unit_rows
from recsys_spark.kernels.topn import NONE, ProductSearch, best_of
from recsys_spark.models import features
from recsys_spark.models.model import Model

_ENTRIES_AT_ONCE = 100_000
_SPARE = 6  # the search ranks by a difference of large terms, so near ties are settled by the distances themselves
_RATING_WEIGHT, _CONTENT_WEIGHT, _DOUBT, _FEWEST_RATINGS = 0.5, 1.0, 3, 5


@dataclass(frozen=True)
class Space:
    vectors: np.ndarray
    placed: np.ndarray  # the items that get neighbours
    allowed: np.ndarray  # the items that can be one
    cosine: bool


def item_vectors(model: Model) -> np.ndarray:
    """A zero row marks an item that has no vector."""
    choice, counts = model.settings.neighbors.vectors, model.data.catalog.counts
    if choice == "content":
        return features.required(model)
    if choice != "joined":
        return np.asarray(model.part(model.main_part if choice == "rating" else choice).items["factors"])
    sure = np.sqrt(counts / (counts + _DOUBT), dtype=F32)[:, None]  # content speaks for barely rated items
    parts = [unit_rows(model.part("interest").items["factors"]) * sure]
    if not model.data.facts.implicit:
        parts.append(unit_rows(model.part("rating").items["factors"]) * F32(_RATING_WEIGHT))
    return unit_rows(np.hstack([*parts, unit_rows(model.part("features").items["dense"]) * F32(_CONTENT_WEIGHT)]))


def _fewest_ratings(model: Model) -> int:
    """Barely rated items have noisy vectors, and are so many that some would lie near any item by chance."""
    settings, counts = model.settings.neighbors, np.sort(model.data.catalog.counts)[::-1]
    if settings.min_ratings is not None:
        return settings.min_ratings
    enough = max(5 * settings.n, int(np.count_nonzero(counts)) // 20)
    return int(min(_FEWEST_RATINGS, counts[enough])) if enough < len(counts) else 0


def neighbors(model: Model) -> Rows:
    data, cosine = model.data, model.settings.neighbors.metric == "cosine"
    vectors = item_vectors(model)
    placed = vectors.any(axis=1) | (data.catalog.counts > 0)
    space = Space(
        unit_rows(vectors) if cosine else vectors,
        placed,
        placed & (data.catalog.counts >= _fewest_ratings(model)),
        cosine,
    )
    n = min(model.settings.neighbors.n, len(data.catalog))
    with model.stages("finding neighbours"):
        step = data.engine.run(partial(_nearest, space, n, data.catalog.ids, data.engine.blocks))
        count = int(step.sums()["rows"])
    item = data.facts.item_kind.arrow
    schema = pa.schema({"item_id": item, "rank": pa.int32(), "neighbor_id": item, "distance": pa.float64()})
    return Rows(data.engine, step.mail("rows"), schema, count)


def _nearest(space: Space, n: int, ids: pa.Array, blocks: int, block: int) -> Iterator[Letter]:
    vectors = space.vectors
    # ‖a − b‖² = ‖a‖² − 2 (a·b − ‖b‖²/2), so the nearest b has the highest a·b − ‖b‖²/2.
    search = ProductSearch(vectors, row_dots(vectors, vectors) * (0 if space.cosine else -0.5), space.allowed)
    mine, written, at_once = np.flatnonzero(space.placed)[block::blocks], 0, max(1, _ENTRIES_AT_ONCE // n)
    for first in range(0, len(mine), at_once):
        items = mine[first : first + at_once]
        itself = csr_matrix((np.ones(len(items)), items, np.arange(len(items) + 1)), shape=(len(items), len(vectors)))
        near = search.best(vectors[items], n + _SPARE, itself).columns
        if space.cosine:
            distances = 1 - np.einsum("nmk,nk->nm", vectors[near], vectors[items]).clip(max=1)
        else:
            distances = np.linalg.norm(vectors[near] - vectors[items, None], axis=2)
        near, closeness = best_of(near, np.where(near == NONE, -np.inf, -distances), n)
        found = item, place = np.nonzero(near != NONE)
        pair = {"item_id": ids.take(items[item]), "neighbor_id": ids.take(near[found])}
        yield keep("rows", pair | {"rank": place + 1, "distance": np.abs(closeness[found])})
        written += len(item)
    yield report(rows=written)
