"""What was popular when: each item's share of the picks in each period of the data."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.engine.base import Letter, report
from recsys_spark.engine.cells import Cell
from recsys_spark.kernels.arrays import F32, row_of_entry
from recsys_spark.kernels.hashing import hash_text
from recsys_spark.models.item_sums import summed_rows
from recsys_spark.models.item_weights import entry_draws
from recsys_spark.models.model import Model
from recsys_spark.models.part import Part

_PERIODS, _SAMPLED_TIMES = 24, 100_000


def train(model: Model) -> Part:
    """The periods hold equal numbers of picks. Each is blurred into those beside it."""
    data = model.data
    task = partial(_sample_times, hash_text(data.catalog.ids), _SAMPLED_TIMES / data.facts.ratings)
    times = np.concatenate([cell["times"] for cell in data.engine.run(task, history=data.history).reports()])
    edges = np.unique(np.quantile(times, np.arange(1, _PERIODS) / _PERIODS)) if len(times) else np.empty(0)
    counts = summed_rows(data, partial(_count, edges))["rows"].toarray()
    period = np.arange(len(edges) + 1)
    blur = np.exp(-abs(period[:, None] - period) / 0.7)
    shares = counts / np.maximum(counts.sum(axis=0), 1) @ (blur / blur.sum(axis=0))
    return Part({"shares": shares.astype(F32)}, facts={"edges": edges.tolist()})


def _sample_times(item_hashes: np.ndarray, share: float, block: int, history: Cell) -> Iterator[Letter]:
    times = history["times"][entry_draws(history, item_hashes, 0) < share]
    yield report(times=times[np.isfinite(times)])


def _count(edges: np.ndarray, history: Cell) -> Iterator[tuple[np.ndarray, csr_matrix]]:
    ratings = history["ratings"]
    yield (
        np.arange(ratings.shape[1]),
        _by_period(ratings.indices, history["times"], edges, ratings.shape[1]),
    )


def profiles(times: csr_matrix, edges: np.ndarray) -> np.ndarray:
    """Users × periods: how many picks each user made in each."""
    return np.asarray(_by_period(row_of_entry(times), times.data, edges, times.shape[0]).toarray())


def _by_period(rows: np.ndarray, times: np.ndarray, edges: np.ndarray, height: int) -> csr_matrix:
    timed = np.isfinite(times)
    entries = np.ones(timed.sum(), F32), (rows[timed], np.searchsorted(edges, times[timed]))
    return csr_matrix(entries, shape=(height, len(edges) + 1))
