"""The test RMSE of the textbook model with every row solved exactly, from the product's starting values."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from recsys_spark.components.classic import START_SIZE
from recsys_spark.kernels.hashing import hash_text, random_vectors


def solve_rows(ratings, other, penalty):
    solved = np.zeros((ratings.shape[0], other.shape[1]))
    ridge = penalty * np.eye(other.shape[1])
    for row in range(len(solved)):
        at = slice(*ratings.indptr[row : row + 2])
        vectors = other[ratings.indices[at]]
        solved[row] = np.linalg.solve(vectors.T @ vectors + ridge, vectors.T @ ratings.data[at])
    return solved


def exact_rmse(folder, rank, penalty, sweeps):
    train, test = (pd.read_parquet(folder / name) for name in ("train", "test"))
    (user, users), (item, items) = pd.factorize(train.user_id), pd.factorize(train.item_id)
    means = np.bincount(item, train.rating) / np.bincount(item)
    by_user = sparse.csr_matrix((train.rating - means[item], (user, item)))
    by_item = by_user.T.tocsr()
    x = random_vectors(hash_text(pa.array(list(map(str, items)))), rank, 0) * START_SIZE * train.rating.std() ** 0.5
    for _ in range(sweeps):
        theta = solve_rows(by_user, x, penalty)
        x = solve_rows(by_item, theta, penalty)
    user, item = users.get_indexer(test.user_id), items.get_indexer(test.item_id)
    guess = np.where(item < 0, train.rating.mean(), means[item] + (user >= 0) * (theta[user] * x[item]).sum(axis=1))
    return float(np.sqrt(np.mean((guess.clip(train.rating.min(), train.rating.max()) - test.rating) ** 2)))
