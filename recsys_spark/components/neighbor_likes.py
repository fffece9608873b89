"""What each user's most similar users liked, fetched into the user's own block."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.sparse import csr_matrix

from recsys_spark.components.likes import latest_likes
from recsys_spark.components.model import Component, FittedModel, Needs, Training
from recsys_spark.components.similar_users import NearestUsers, SimilarUsers, Tastes, taste_vectors
from recsys_spark.data import ids
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.history import UserBlock
from recsys_spark.kernels.arrays import F32, split_by
from recsys_spark.kernels.hashing import hash_text

_LATEST_LIKES = 200  # of each neighbour, which bounds what a block fetches


@dataclass(frozen=True)
class Fetched:
    similarities: csr_matrix  # the block's users × all of their neighbours
    likes: csr_matrix  # those neighbours × items
    tastes: np.ndarray  # of those neighbours; empty unless reasons are wanted

    def take(self, rows: np.ndarray) -> "Fetched":
        neighbors = np.unique(self.similarities[rows].indices)
        return Fetched(self.similarities[rows][:, neighbors], self.likes[neighbors], self.tastes[neighbors])


@dataclass(frozen=True)
class _Question:
    asking_block: int
    user_ids: pa.Array


@dataclass(frozen=True)
class _Answer:
    users: Tastes
    likes: csr_matrix


@dataclass(frozen=True)
class NeighborLikes(Component):
    name = "neighbor_likes"
    stage = "fetching similar users' likes"
    settings = ("user_based", "recommend.because")
    is_stored = False  # it depends on how the users are cut into blocks

    @classmethod
    def needs(cls, model: FittedModel) -> Needs:
        return [SimilarUsers]

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        users, because = model.users, model.settings.recommend.because
        questions = users.exchange(partial(_ask, users.runtime.blocks))
        answer = partial(_answer, model.data.stats, hash_text(model.data.catalog.ids), because)
        return model.with_component(cls(), users.zip(users.zip(questions).exchange(answer)).map(_gather).persist())


def _ask(blocks: int, block: UserBlock) -> Iterator[tuple[int, _Question]]:
    if not len(block.history):
        return
    own = int(ids.block_of(block.history.user_ids[:1], blocks)[0])
    wanted = block.of(SimilarUsers.name, NearestUsers).neighbors.flatten().unique()
    for to, rows in enumerate(split_by(ids.block_of(wanted, blocks), blocks)):
        yield to, _Question(own, wanted.take(rows))


def _answer(
    stats: Statistics, item_hashes: np.ndarray, because: bool, both: tuple[UserBlock, list[_Question]]
) -> Iterator[tuple[int, _Answer]]:
    block, questions = both
    history = block.history
    likes = latest_likes(history, stats, item_hashes, _LATEST_LIKES)
    users = Tastes(history.user_ids, taste_vectors(block) if because else np.zeros((len(history), 0), F32))
    for question in questions:
        rows = ids.numbers_in(question.user_ids, history.user_ids)
        yield question.asking_block, _Answer(users.take(rows), likes[rows])


def _gather(both: tuple[UserBlock, list[_Answer]]) -> UserBlock:
    block, answers = both
    if not answers:  # a block without users has asked nothing
        nothing = csr_matrix((0, 0), dtype=F32)
        return block.with_arrays(NeighborLikes.name, Fetched(nothing, block.history.seen, np.zeros((0, 0), F32)))
    neighbors, nearest = Tastes.joined([answer.users for answer in answers]), block.of(SimilarUsers.name, NearestUsers)
    columns = ids.numbers_in(nearest.neighbors.flatten(), neighbors.user_ids)
    ends = np.asarray(nearest.neighbors.offsets) - nearest.neighbors.offsets[0].as_py()
    shape = len(block.history), len(neighbors.user_ids)
    similarities = csr_matrix((np.asarray(nearest.similarities.flatten()), columns, ends), shape)
    likes = sparse.vstack([answer.likes for answer in answers], format="csr")
    return block.with_arrays(NeighborLikes.name, Fetched(similarities, likes, neighbors.vectors))
