"""User-based filtering: an item's score is the summed similarity of the user's neighbours who liked it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.engine import cells
from recsys_spark.engine.base import Channel, Letter, keep, send
from recsys_spark.engine.cells import Cell
from recsys_spark.ingest import ids
from recsys_spark.ingest.dataset import Facts
from recsys_spark.kernels.arrays import split_by
from recsys_spark.kernels.hashing import hash_text
from recsys_spark.models import interest, likes, rating, similar_users
from recsys_spark.models.model import Model
from recsys_spark.models.scorers import FactorScorer, SparseScorer
from recsys_spark.models.scoring import Users

_LATEST_LIKES = 200  # of each neighbour, which bounds what a block fetches


@dataclass
class UserBased(SparseScorer):
    source = "user_based"

    inputs: dict[str, Channel]
    models: list[FactorScorer]  # whose user vectors make up a taste

    def sparse_scores(self, users: Users) -> csr_matrix:
        return users.of("fetched", "similarities") @ users.cells["fetched"]["likes"]

    def credits(self, user: Users, items: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """A score is the user's taste · the summed tastes of the neighbours who liked the item."""
        fetched, neighbors = user.cells["fetched"], user.of("fetched", "similarities").indices
        directions = fetched["likes"][neighbors][:, items].T @ fetched["tastes"][neighbors]
        thetas = [{"factors": user.of(model.part, "factors")} for model in self.models]
        own = similar_users.tastes({"ratings": user.ratings}, *thetas)[0]
        credits = np.zeros((len(items), user.ratings.nnz))
        for model, theta, share, direction in zip(
            self.models, thetas, np.split(own, len(thetas)), np.split(directions, len(thetas), axis=1), strict=True
        ):
            scale = np.linalg.norm(share) / (np.linalg.norm(theta["factors"]) + 1e-9)
            credits += scale * model.regression.terms(user.ratings, direction)
        return credits


def scorer(model: Model) -> UserBased:
    data, engine = model.data, model.data.engine
    parts, neighbors = similar_users.taste_parts(model), model.users_of("similar_users")
    with model.stages("fetching similar users' likes"):
        asked = engine.run(partial(_ask, engine.blocks), **neighbors)
        task = partial(_answer, data.facts, hash_text(data.catalog.ids), model.settings.recommend.because)
        answered = engine.run(task, asked=asked.mail("asked"), history=data.history, **parts)
        fetched = engine.run(_gather, answers=answered.mail("answers"), **neighbors)
        engine.release(asked.mail("asked"), answered.mail("answers"))
    models = [interest.scorer(model)] + ([] if data.facts.implicit else [rating.scorer(model)])
    return UserBased(parts | {"fetched": fetched.kept("fetched")}, models)


def _ask(blocks: int, block: int, similar_users: Cell) -> Iterator[Letter]:
    wanted = similar_users["neighbors"].flatten().unique()
    for to, rows in enumerate(split_by(ids.block_of(wanted, blocks), blocks)):
        yield send("asked", to, {"user_id": wanted.take(rows), "by": block})


def _answer(
    facts: Facts, item_hashes: np.ndarray, because: bool, block: int, asked: list[Cell], **parts: Cell
) -> Iterator[Letter]:
    history = parts["history"]
    liked = likes.latest_likes(history, facts, item_hashes, _LATEST_LIKES)
    own = {"user_id": history["user_id"], "likes": liked} | (
        {"tastes": similar_users.tastes(**parts)} if because else {}
    )
    for ask in asked:
        yield send("answers", ask["by"], cells.take(own, ids.numbers_in(ask["user_id"], history["user_id"])))


def _gather(block: int, answers: list[Cell], similar_users: Cell) -> Iterator[Letter]:
    fetched, lists = cells.concat(answers), similar_users["neighbors"]
    columns = ids.numbers_in(lists.flatten(), fetched["user_id"])
    entries = (
        np.asarray(similar_users["similarities"].flatten()),
        columns,
        np.asarray(lists.offsets) - lists.offsets[0].as_py(),
    )
    yield keep("fetched", fetched | {"similarities": csr_matrix(entries, (len(lists), len(fetched["user_id"])))})
