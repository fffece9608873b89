"""Each user's most similar users.

Users are sorted into regions around centres, and a user searches only the few nearest regions, so the cost for each
user does not grow with their number. Few users make one region, and the search is exact.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.engine import cells
from recsys_spark.engine.base import Channel, Letter, keep, report, send
from recsys_spark.engine.cells import Cell
from recsys_spark.ingest import ids
from recsys_spark.ingest.history import rating_counts
from recsys_spark.kernels.arrays import F32, offsets_of, split_by, unit_rows
from recsys_spark.kernels.hashing import hash_text, uniform
from recsys_spark.kernels.topn import NONE, ProductSearch, Ranked, best_entries
from recsys_spark.models.model import Model
from recsys_spark.models.part import Part
from recsys_spark.progress import log

RATING_WEIGHT = 0.5
_SHRINK = 5
_REGION_USERS, _PROBES, _SAMPLE_PER_REGION, _LARGEST_SAMPLE, _AUDITED = 2000, 6, 200, 400_000, 200


def taste_parts(model: Model) -> dict[str, Channel]:
    return model.users_of("interest") | model.users_of(model.main_part)


def tastes(history: Cell, interest: Cell, rating: Cell | None = None) -> np.ndarray:
    """The product of two users' vectors is their similarity: a cosine, shrunk where either has few ratings."""
    parts = [unit_rows(interest["factors"])] + ([unit_rows(rating["factors"]) * F32(RATING_WEIGHT)] if rating else [])
    counts = np.diff(history["ratings"].indptr)
    return unit_rows(np.hstack(parts)) * np.sqrt(counts / (counts + _SHRINK), dtype=F32)[:, None]


@dataclass(frozen=True)
class _Search:
    centres: np.ndarray
    n: int
    blocks: int


def train(model: Model) -> Part:
    data, settings, engine = model.data, model.settings.user_based, model.data.engine
    inputs = {"history": data.history, **taste_parts(model)}
    regions = 1 if data.facts.raters <= settings.exact_up_to else max(2, data.facts.raters // _REGION_USERS)
    share = min(regions * _SAMPLE_PER_REGION, _LARGEST_SAMPLE) / data.facts.raters
    sample = cells.concat(list(engine.run(partial(_sample, share, model.settings.seed), **inputs).reports()))
    sample = cells.take(sample, np.argsort(sample.pop("draw")))
    search = _Search(_centres(sample["vector"], regions), settings.neighbors, engine.blocks)

    audited = cells.take(sample, slice(_AUDITED if regions > 1 else 0))
    dealt = engine.run(partial(_deal, search, audited), **inputs)
    searched = engine.run(partial(_search, search), visitors=dealt.mail("visitors"))
    merged = engine.run(
        partial(_merge, search.n, audited["user_id"]), history=data.history, found=searched.mail("found")
    )
    engine.release(dealt.mail("visitors"), searched.mail("found"))
    recall = _recall(list(dealt.reports()), list(merged.reports()), search.n) if regions > 1 else 1.0
    log.info("Similar users: %s", f"approximate, recall {recall:.3f}" if regions > 1 else "exact")
    return Part({}, merged.kept("users"), {"exact": regions == 1, "recall": recall})


def _sample(share: float, seed: int, block: int, **parts: Cell) -> Iterator[Letter]:
    user_ids = parts["history"]["user_id"]
    draw = np.where(rating_counts(parts["history"]) > 0, uniform(hash_text(user_ids), seed), np.inf)
    yield report(
        **cells.take({"user_id": user_ids, "vector": tastes(**parts), "draw": draw}, np.flatnonzero(draw < share))
    )


def _best(queries: np.ndarray, keys: np.ndarray, n: int, itself: np.ndarray | None = None) -> Ranked:
    rows = np.empty(0, int) if itself is None else np.flatnonzero(itself != ids.UNKNOWN)
    excluded = csr_matrix(
        (np.ones(len(rows)), (rows, rows if itself is None else itself[rows])), (len(queries), len(keys))
    )
    return ProductSearch(keys, np.zeros(len(keys), F32), np.ones(len(keys), bool)).best(queries, n, excluded)


def _centres(sample: np.ndarray, regions: int) -> np.ndarray:
    """Spherical k-means."""
    sample = unit_rows(sample)
    centres = sample[:regions]
    for _ in range(6):
        sums = np.zeros_like(centres)
        np.add.at(sums, _best(sample, centres, 1).columns[:, 0], sample)
        centres = unit_rows(sums + centres * F32(1e-3))
    return centres


def _deal(search: _Search, audited: Cell, block: int, **parts: Cell) -> Iterator[Letter]:
    """A user lives in the nearest region, and visits the next few. Also: the audited users' true best in this block."""
    user_ids, vectors = parts["history"]["user_id"], tastes(**parts)
    regions = _best(vectors, search.centres, min(_PROBES, len(search.centres))).columns
    user, probe = np.divmod(np.arange(regions.size), regions.shape[1])
    visits = {"user_id": user_ids.take(user), "region": regions.ravel(), "resident": probe == 0}
    for to, rows in enumerate(split_by(visits["region"] % search.blocks, search.blocks)):
        yield send("visitors", to, cells.take(visits, rows) | {"vector": vectors[user[rows]]})
    yield report(
        scores=_best(audited["vector"], vectors, search.n, ids.numbers_in(audited["user_id"], user_ids)).scores
    )


def _search(search: _Search, block: int, visitors: list[Cell]) -> Iterator[Letter]:
    everyone, found = cells.concat(visitors), []
    for rows in filter(len, split_by(everyone["region"], len(search.centres))):
        here = cells.take(everyone, rows[ids.text_order(everyone["user_id"].take(rows))])
        resident = np.flatnonzero(here["resident"])
        itself = np.where(here["resident"], np.cumsum(here["resident"]) - 1, ids.UNKNOWN)
        best = _best(here["vector"], here["vector"][resident], search.n, itself)
        found.append((here["user_id"], here["user_id"].take(resident), best))
    residents, places = ids.unite([resident_ids for _, resident_ids, _ in found])
    answers = [
        {"user_id": user_ids, "neighbor": np.append(place, NONE)[best.columns].astype(np.int32), "score": best.scores}
        for (user_ids, _, best), place in zip(found, places, strict=True)
    ]
    if answers:
        answer = cells.concat(answers)
        for to, rows in enumerate(split_by(ids.block_of(answer["user_id"], search.blocks), search.blocks)):
            yield send("found", to, cells.take(answer, rows) | {"residents": residents})


def _merge(n: int, audited: pa.Array, block: int, history: Cell, found: list[Cell]) -> Iterator[Letter]:
    user_ids = history["user_id"]
    neighbor_ids, places = ids.unite([cell["residents"] for cell in found])
    entries = []
    for cell, place in zip(found, places, strict=True):
        similar = row, _ = np.nonzero(cell["score"] > 0)
        user = ids.numbers_in(cell["user_id"], user_ids)[row]
        entries.append({"row": user, "column": place[cell["neighbor"][similar]], "score": cell["score"][similar]})
    best = best_entries(**cells.concat(entries), rows=len(user_ids), n=n)
    real = best.columns != NONE
    ends = offsets_of(real.sum(axis=1))
    lists = {"neighbors": neighbor_ids.take(best.columns[real]), "similarities": best.scores[real]}
    yield keep("users", {name: pa.ListArray.from_arrays(ends, values) for name, values in lists.items()})
    place = ids.numbers_in(audited, user_ids)
    yield report(audited=np.flatnonzero(place != ids.UNKNOWN), scores=best.scores[place[place != ids.UNKNOWN]])


def _recall(exact: list[Cell], found: list[Cell], n: int) -> float:
    """The share of the audited users' true neighbours that the search found."""
    truth = -np.sort(-np.hstack([cell["scores"] for cell in exact]), axis=1)[:, :n]
    result = cells.concat(found)
    hits = np.count_nonzero(result["scores"] >= truth[result["audited"], -1:].clip(0) - 1e-6)
    return float(min(1.0, hits / max(int(np.count_nonzero(truth > 0)), 1)))
