"""A validation slice of the training rows, and the users who judge choices by it.

The work is bounded: it runs in the driver, on all ratings if they are few and otherwise on a sample of the users.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.engine import cells
from recsys_spark.engine.base import Letter, keep, report
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.memory import MemoryEngine
from recsys_spark.ingest import history as histories
from recsys_spark.ingest import ids
from recsys_spark.ingest.dataset import Catalog, Dataset
from recsys_spark.kernels.arrays import F32, keep_entries, row_of_entry
from recsys_spark.kernels.hashing import hash_text, uniform
from recsys_spark.kernels.ranking import contains, list_metrics
from recsys_spark.kernels.topn import NONE, best_of, strike_out, top_n
from recsys_spark.models import blend, item_weights
from recsys_spark.models.model import Model
from recsys_spark.models.scoring import Scorer, Users, batches
from recsys_spark.progress import Stages

FEWEST_JUDGES = 30
_ONE_BLOCK_UP_TO, _WHOLE_UP_TO, _SAMPLE = 300_000, 1_200_000, 600_000  # ratings
_WHOLE_NUMBERS, _SAMPLED_NUMBERS = 16_000_000, 2_000_000  # in the users' vectors
_JUDGES, _HELD_OUT = 3000, 0.2
_DEPTH, _CANDIDATES = 30, 200  # nDCG at 30 is steadier than at 10

Signal = Callable[..., np.ndarray]  # from a slice of the judges to their scores for the panel's items


@dataclass(frozen=True)
class Candidates:
    """Each judge's most promising items, with every signal's score for them."""

    columns: np.ndarray
    values: dict[str, np.ndarray]
    hits: np.ndarray
    likes: np.ndarray

    def ndcg(self, scores: np.ndarray) -> float:
        scores = np.where(self.columns == NONE, -np.inf, scores).astype(F32)
        order = best_of(np.arange(scores.shape[1], dtype=np.int32), scores, _DEPTH).columns
        hits = np.take_along_axis(self.hits, order, axis=1) & (order != NONE)
        return float(list_metrics(hits, self.likes, _DEPTH)["ndcg"].mean())


@dataclass(frozen=True)
class Panel:
    users: Users
    items: np.ndarray  # those that are scored
    wanted: csr_matrix  # users × `items`: held out and liked
    likes: np.ndarray
    held_out: csr_matrix

    def seen_by(self, trial: Model, scorer: Scorer) -> Users:
        """The judges, with the arrays that the scorer needs."""
        read = trial.data.engine.read
        return replace(
            self.users,
            cells=self.users.cells | {name: cells.concat(list(read(c))) for name, c in scorer.inputs.items()},
        )

    def candidates(self, signals: Mapping[str, Signal], promising: list[str], n: int = _CANDIDATES) -> Candidates:
        gathered, seen = [], self.users.ratings[:, self.items]
        for batch in batches(len(self.users), len(self.items)):
            scores = {name: signal(batch) for name, signal in signals.items()}
            promise = sum(
                scores[name] / (scores[name].max(axis=1, keepdims=True).clip(0) + F32(1e-9)) for name in promising
            )
            columns = top_n(strike_out(np.asarray(promise), seen[batch]), n).columns
            gathered.append(
                {"columns": columns} | {name: np.take_along_axis(s, columns, 1) for name, s in scores.items()}
            )
        values = cells.concat(gathered)
        columns = values.pop("columns")
        return Candidates(columns, values, contains(self.wanted, np.arange(len(columns))[:, None], columns), self.likes)

    def ndcg(self, signal: Signal) -> float:
        best = self.candidates({"only": signal}, ["only"], _DEPTH)
        return best.ndcg(best.values["only"])


def hold_out(model: Model, *, split: bool = False) -> tuple[Model, Panel]:
    """A model of the sample without the judges' held-out rows, and the judges. `split` uses two threads."""
    data, seed = model.data, model.settings.seed
    history = _sample(data, model.settings.model.rank, seed)
    ratings, user = history["ratings"], row_of_entry(history["ratings"])
    sizes, luck = np.diff(ratings.indptr), uniform(hash_text(history["user_id"]), seed + 3)
    judging = np.zeros(len(sizes), bool)
    judging[np.argsort(np.where(sizes > 1, luck, 2))[: min(_JUDGES, np.count_nonzero(sizes > 1))]] = True

    # Half of the judges lose their latest rows and half lose random ones: the blend must serve both purposes.
    draws = item_weights.entry_draws(history, hash_text(data.catalog.ids), seed + 4)
    by_time = uniform(hash_text(history["user_id"]), seed + 5) < 0.5
    order = np.where(by_time[user], item_weights.time_order(history, draws), np.argsort(user + draws))
    held = np.zeros(ratings.nnz, bool)
    held[order] = judging[user] & (
        ratings.indptr[1:][user] - np.arange(ratings.nnz) <= np.ceil(_HELD_OUT * sizes)[user]
    )

    kept = {"user_id": history["user_id"], "ratings": keep_entries(ratings, ~held), "seen": history["seen"]}
    kept |= {"times": history["times"][~held]} if "times" in history else {}
    trial = Model(
        _as_dataset(kept, data, 2 if split and ratings.nnz > _ONE_BLOCK_UP_TO else 1),
        model.settings,
        model.trainers,
        model.methods,
        Stages(quiet=True),
        {"features": model.part("features")},
    )
    liked = keep_entries(
        ratings, held & (ratings.data > 0 if data.facts.implicit else ratings.data >= F32(data.facts.liked))
    )
    judges = np.flatnonzero(np.diff(liked.indptr))
    items = item_weights.head_of(trial.data.catalog.counts, blend.SCORED_IN_FULL)
    return trial, Panel(
        Users({"history": kept}, judges),
        items,
        liked[judges][:, items],
        np.diff(liked.indptr)[judges],
        keep_entries(ratings, held)[judges],
    )


def _sample(data: Dataset, rank: int, seed: int) -> Cell:
    ratings, numbers = data.facts.ratings, data.facts.raters * rank
    # Never so few users that none is left, however many ratings each has.
    share = max(min(_SAMPLE / ratings, _SAMPLED_NUMBERS / numbers), 20 / data.facts.raters)
    share = 1.0 if ratings <= _WHOLE_UP_TO and numbers <= _WHOLE_NUMBERS else share
    step = data.engine.run(partial(_sample_users, share, seed + 2), history=data.history)
    sample = cells.concat(list(step.reports()))
    return histories.users_of(sample, ids.text_order(sample["user_id"]))


def _sample_users(share: float, seed: int, block: int, history: Cell) -> Iterator[Letter]:
    drawn = (uniform(hash_text(history["user_id"]), seed) < share) & (histories.rating_counts(history) > 0)
    sample = histories.users_of(history, np.flatnonzero(drawn))
    # What was only seen must not sway any choice.
    yield report(**sample | {"seen": csr_matrix(sample["ratings"].shape, dtype=F32)})


def _as_dataset(history: Cell, whole: Dataset, blocks: int) -> Dataset:
    ratings = history["ratings"]
    engine, shares = MemoryEngine(None, blocks, threads=blocks), np.array_split(np.arange(ratings.shape[0]), blocks)
    counts, sums = (np.bincount(ratings.indices, w, minlength=ratings.shape[1]) for w in (None, ratings.data))
    catalog = Catalog(whole.catalog.ids, counts, np.where(counts > 0, sums / np.maximum(counts, 1), np.nan))
    facts = replace(whole.facts, users=ratings.shape[0], ratings=ratings.nnz, seen=0, users_without_ratings=0)
    dealt = engine.run(lambda block: [keep("history", histories.users_of(history, shares[block]))])
    return Dataset(engine, dealt.kept("history"), catalog, facts)
