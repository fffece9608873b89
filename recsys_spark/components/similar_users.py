"""Each user's most similar users.

Users are sorted into regions around centres, and a user searches only the few nearest regions, so the cost for each
user does not grow with their number. Few users make one region, and the search is exact.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.components.interest import Interest
from recsys_spark.components.model import Component, FittedModel, Needs, Training
from recsys_spark.components.rating import Rating
from recsys_spark.data import ids
from recsys_spark.data.history import UserBlock, UserFactors
from recsys_spark.kernels.arrays import F32, offsets_of, split_by, unit_rows
from recsys_spark.kernels.hashing import hash_text, uniform
from recsys_spark.kernels.regions import k_means
from recsys_spark.kernels.topn import NONE, ProductSearch, Ranked, best_entries
from recsys_spark.progress import log

_RATING_WEIGHT, _SHRINK = 0.5, 5
_REGION_USERS, _PROBES, _SAMPLE_PER_REGION, _LARGEST_SAMPLE, _AUDITED = 2000, 6, 200, 400_000, 200


@dataclass(frozen=True)
class NearestUsers:
    """A list for each of a block's users, the most similar first."""

    neighbors: pa.ListArray
    similarities: pa.ListArray

    def take(self, rows: np.ndarray) -> "NearestUsers":
        return NearestUsers(self.neighbors.take(rows), self.similarities.take(rows))


@dataclass(frozen=True)
class Tastes:
    """The product of two users' vectors is their similarity."""

    user_ids: pa.Array
    vectors: np.ndarray

    @classmethod
    def joined(cls, parts: list["Tastes"]) -> "Tastes":
        return cls(pa.concat_arrays([part.user_ids for part in parts]), np.vstack([part.vectors for part in parts]))

    def take(self, rows: np.ndarray) -> "Tastes":
        return Tastes(self.user_ids.take(rows), self.vectors[rows])


@dataclass(frozen=True)
class _Visitors:
    users: Tastes
    regions: np.ndarray
    resident: np.ndarray  # whether this region is the user's nearest


@dataclass(frozen=True)
class _Found:
    user_ids: pa.Array
    residents: pa.Array
    best: Ranked  # its columns are places in `residents`


@dataclass(frozen=True)
class _Audit:
    """One block's part in measuring the recall."""

    exact: np.ndarray  # every audited user's best similarities among this block's users
    places: np.ndarray  # the audited users that live in this block
    found: np.ndarray  # and the similarities that the search found for them


@dataclass(frozen=True)
class SimilarUsers(Component):
    name = "similar_users"
    stage = "finding similar users"
    settings = ("user_based",)

    exact: bool
    recall: float

    @classmethod
    def needs(cls, model: FittedModel) -> Needs:
        return [Interest] if model.data.stats.implicit else [Interest, Rating]

    @classmethod
    def fit(cls, model: FittedModel, training: Training) -> FittedModel:
        raters, settings, seed = model.data.stats.raters, model.settings.user_based, model.settings.seed
        regions = 1 if raters <= settings.exact_up_to else max(2, raters // _REGION_USERS)
        share = min(regions * _SAMPLE_PER_REGION, _LARGEST_SAMPLE) / raters
        sample = Tastes.joined(model.users.map(partial(_sample, share, seed)).collect())
        sample = sample.take(np.argsort(uniform(hash_text(sample.user_ids), seed)))
        audited = sample.take(np.arange(min(_AUDITED, len(sample.vectors)) if regions > 1 else 0))

        blocks, n = model.users.runtime.blocks, settings.neighbors
        visitors = model.users.exchange(partial(_visit, unit_rows(k_means(unit_rows(sample.vectors), regions)), blocks))
        found = visitors.exchange(partial(_search, n, blocks))
        merged, audits = model.users.zip(found).map(partial(_merge, n, audited)).keep(itemgetter(1))
        recall = _recall(audits, n) if regions > 1 else 1.0
        log.info("Similar users: %s", f"approximate, recall {recall:.3f}" if regions > 1 else "exact")
        return model.with_component(cls(regions == 1, recall), merged.map(itemgetter(0)))

    def no_users(self, model: FittedModel) -> NearestUsers:
        return NearestUsers(pa.array([], pa.list_(pa.string())), pa.array([], pa.list_(pa.float32())))


def taste_vectors(block: UserBlock, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """A cosine of the users' interest and rating vectors, shrunk where either has few ratings."""
    parts = [unit_rows(block.of(Interest.name, UserFactors).factors[rows])]
    if Rating.name in block.arrays:
        parts.append(unit_rows(block.of(Rating.name, UserFactors).factors[rows]) * F32(_RATING_WEIGHT))
    counts = block.history.counts[rows]
    return np.asarray(unit_rows(np.hstack(parts)) * np.sqrt(counts / (counts + _SHRINK), dtype=F32)[:, None])


def _tastes(block: UserBlock) -> Tastes:
    return Tastes(block.history.user_ids, taste_vectors(block))


def _sample(share: float, seed: int, block: UserBlock) -> Tastes:
    drawn = uniform(hash_text(block.history.user_ids), seed) < share
    return _tastes(block).take(np.flatnonzero(drawn & (block.history.counts > 0)))


def _best(queries: np.ndarray, keys: np.ndarray, n: int, itself: np.ndarray | None = None) -> Ranked:
    """`itself` is each query's own place among the keys, or UNKNOWN."""
    itself = np.full(len(queries), ids.UNKNOWN) if itself is None else itself
    rows = np.flatnonzero(itself != ids.UNKNOWN)
    excluded = csr_matrix((np.ones(len(rows)), (rows, itself[rows])), (len(queries), len(keys)))
    return ProductSearch(keys, np.zeros(len(keys), F32), np.ones(len(keys), bool)).best(queries, n, excluded)


def _visit(centres: np.ndarray, blocks: int, block: UserBlock) -> Iterator[tuple[int, _Visitors]]:
    """A user lives in the nearest region, and visits the next few."""
    users = _tastes(block)
    nearest = _best(users.vectors, centres, min(_PROBES, len(centres))).columns
    regions, (user, probe) = nearest.ravel(), np.divmod(np.arange(nearest.size), nearest.shape[1])
    for to, visits in enumerate(split_by(regions % blocks, blocks)):
        yield to, _Visitors(users.take(user[visits]), regions[visits], probe[visits] == 0)


def _search(n: int, blocks: int, arrivals: list[_Visitors]) -> Iterator[tuple[int, _Found]]:
    everyone = Tastes.joined([arrival.users for arrival in arrivals])
    regions = np.concatenate([arrival.regions for arrival in arrivals])
    is_resident = np.concatenate([arrival.resident for arrival in arrivals])
    residents, (places,) = ids.unite([everyone.user_ids.take(np.flatnonzero(is_resident))])
    place_of_visit = np.zeros(len(regions), np.int32)
    place_of_visit[is_resident] = places

    best = Ranked.empty(len(regions), n)
    for visits in filter(len, split_by(regions, int(regions.max(initial=0)) + 1)):
        living = visits[is_resident[visits]]
        living = living[np.argsort(place_of_visit[living])]  # in the order of their ids, by which ties break
        itself = np.where(
            is_resident[visits], np.searchsorted(place_of_visit[living], place_of_visit[visits]), ids.UNKNOWN
        )
        columns, scores = _best(everyone.vectors[visits], everyone.vectors[living], n, itself)
        best.put(visits, Ranked(np.append(place_of_visit[living], np.int32(NONE))[columns], scores))
    for to, visits in enumerate(split_by(ids.block_of(everyone.user_ids, blocks), blocks)):
        yield to, _Found(everyone.user_ids.take(visits), residents, Ranked(best.columns[visits], best.scores[visits]))


def _merge(n: int, audited: Tastes, both: tuple[UserBlock, list[_Found]]) -> tuple[UserBlock, _Audit]:
    block, answers = both
    user_ids = block.history.user_ids
    neighbor_ids, places = ids.unite([answer.residents for answer in answers])
    rows, columns, scores = [], [], []
    for answer, place in zip(answers, places, strict=True):
        similar = np.nonzero(answer.best.scores > 0)
        rows.append(ids.numbers_in(answer.user_ids, user_ids)[similar[0]])
        columns.append(place[answer.best.columns[similar]])
        scores.append(answer.best.scores[similar])
    best = best_entries(np.concatenate(rows), np.concatenate(columns), np.concatenate(scores), len(user_ids), n)
    real = best.columns != NONE
    ends = offsets_of(real.sum(axis=1))
    neighbors = pa.ListArray.from_arrays(ends, neighbor_ids.take(best.columns[real]))
    nearest = NearestUsers(neighbors, pa.ListArray.from_arrays(ends, best.scores[real]))

    own_row = ids.numbers_in(audited.user_ids, user_ids)
    living_here = np.flatnonzero(own_row != ids.UNKNOWN)
    exact = _best(audited.vectors, taste_vectors(block), n, own_row).scores
    return block.with_arrays(SimilarUsers.name, nearest), _Audit(exact, living_here, best.scores[own_row[living_here]])


def _recall(audits: list[_Audit], n: int) -> float:
    """The share of the audited users' true neighbours that the search found."""
    truth = -np.sort(-np.hstack([audit.exact for audit in audits]), axis=1)[:, :n]
    hits = sum(np.count_nonzero(audit.found >= truth[audit.places, -1:].clip(0) - 1e-6) for audit in audits)
    return float(min(1.0, hits / max(int(np.count_nonzero(truth > 0)), 1)))
