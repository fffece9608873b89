"""EASE (Steck, 2019) among the most rated items, the head."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.components.model import FittedModel
from recsys_spark.data.history import UserBlock
from recsys_spark.kernels import pairs

_WEIGHTS_KEPT = 80

Strengths = Callable[[csr_matrix], csr_matrix]  # from ratings


def usual_penalty(ratings: int) -> float:
    """The noise in XᵀX, which the penalty holds down, grows with the root of the data."""
    return float(20 * (ratings / 1000) ** 0.5)


def head_gram(model: FittedModel, head: np.ndarray, strengths: Strengths | None = None) -> np.ndarray:
    return model.users.map(partial(_block_gram, strengths or model.data.stats.strengths, head)).sum(
        bytes_each=4 * len(head) ** 2
    )


def _block_gram(strengths: Strengths, head: np.ndarray, block: UserBlock) -> np.ndarray:
    return pairs.dense_gram(strengths(block.history.ratings)[:, head])


def weights(gram: np.ndarray, head: np.ndarray, penalty: float, items: int) -> csr_matrix:
    """Items × items. `head` may be a first part of the items that `gram` is for."""
    among = pairs.ease(gram[: len(head), : len(head)], penalty, _WEIGHTS_KEPT).tocoo()
    return csr_matrix((among.data, (head[among.row], head[among.col])), shape=(items, items))
