"""A validation slice of the training rows, and the users by whom choices are measured.

The work is bounded: it runs in the driver, on all ratings if they are few and otherwise on a sample of the users.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from recsys_spark.blocks.local import LocalBlocks, LocalRuntime
from recsys_spark.components.features import Features
from recsys_spark.components.model import FittedModel
from recsys_spark.data import ids
from recsys_spark.data.dataset import Catalog, Dataset
from recsys_spark.data.events import Events
from recsys_spark.data.history import History, UserBlock
from recsys_spark.kernels.arrays import F32, batches, keep_entries, row_of_entry, with_columns
from recsys_spark.kernels.hashing import hash_text, uniform
from recsys_spark.kernels.ranking import contains, list_metrics
from recsys_spark.kernels.topn import NONE, best_of, strike_out, top_n

FEWEST_USERS = 30
_ONE_BLOCK_UP_TO, _WHOLE_UP_TO, _SAMPLE = 300_000, 1_200_000, 600_000  # ratings
_WHOLE_NUMBERS, _SAMPLED_NUMBERS = 16_000_000, 2_000_000  # in the users' vectors
_USERS, _HELD_OUT, _ITEMS = 3000, 0.2, 8192
_SAMPLED_ITEMS = 60_000
_DEPTH, _CANDIDATES = 30, 200  # nDCG at 30 is steadier than at 10

Signal = Callable[[slice], np.ndarray]  # from a slice of the validation users to their scores for the holdout's items


@dataclass(frozen=True)
class Candidates:
    """Each validation user's most promising items, with every signal's score for them."""

    columns: np.ndarray
    scores: dict[str, np.ndarray]  # by signal
    hits: np.ndarray
    likes: np.ndarray

    def ndcg(self, scores: np.ndarray) -> float:
        scores = np.where(self.columns == NONE, -np.inf, scores).astype(F32)
        order = best_of(np.arange(scores.shape[1], dtype=np.int32), scores, _DEPTH).columns
        hits = np.take_along_axis(self.hits, order, axis=1) & (order != NONE)
        return float(list_metrics(hits, self.likes, _DEPTH)["ndcg"].mean())


@dataclass(frozen=True)
class Holdout:
    model: FittedModel  # of the sample without the held-out rows; it has only the item features
    rows: np.ndarray  # of the validation users, among all of that model's users
    history: History  # theirs
    items: np.ndarray  # those that are scored
    wanted: csr_matrix  # validation users × `items`: held out and liked
    likes: np.ndarray
    held_out: csr_matrix

    def candidates(self, signals: Mapping[str, Signal], promising: list[str], n: int = _CANDIDATES) -> Candidates:
        seen, found = self.history.ratings[:, self.items], []
        gathered: dict[str, list[np.ndarray]] = {name: [] for name in signals}
        for batch in batches(len(self.rows), len(self.items)):
            scores = {name: signal(batch) for name, signal in signals.items()}
            promise = sum(
                scores[name] / (scores[name].max(axis=1, keepdims=True).clip(0) + F32(1e-9)) for name in promising
            )
            found.append(top_n(strike_out(np.asarray(promise), seen[batch]), n).columns)
            for name, values in scores.items():
                gathered[name].append(np.take_along_axis(values, found[-1], 1))
        columns = np.vstack(found)
        hits = contains(self.wanted, np.arange(len(columns))[:, None], columns)
        return Candidates(columns, {name: np.vstack(parts) for name, parts in gathered.items()}, hits, self.likes)

    def ndcg(self, signal: Signal) -> float:
        best = self.candidates({"only": signal}, ["only"], _DEPTH)
        return best.ndcg(best.scores["only"])


def hold_out(model: FittedModel, *, split: bool = False) -> Holdout:
    """The model must have its features. With `split`, a large sample is cut in two blocks, for two threads."""
    model, sample = narrowed(model, sample_of(model))
    ratings, held = sample.ratings, _held_entries(sample, hash_text(model.data.catalog.ids), model.settings.seed)
    kept = History.of(sample.user_ids, sample.latest.only(~held), sample.seen)
    smaller = model_of(kept, model, 2 if split and ratings.nnz > _ONE_BLOCK_UP_TO else 1)
    liked = keep_entries(ratings, held & model.data.stats.is_liked(ratings.data))
    likes = np.diff(liked.indptr)
    rows, items = np.flatnonzero(likes), smaller.data.catalog.most_rated(_ITEMS)
    wanted, held_out = liked[rows][:, items], keep_entries(ratings, held)[rows]
    return Holdout(smaller, rows, kept.take(rows), items, wanted, likes[rows], held_out)


def _held_entries(sample: History, item_hashes: np.ndarray, seed: int) -> np.ndarray:
    user, sizes, user_hashes = row_of_entry(sample.ratings), sample.counts, hash_text(sample.user_ids)
    luck = np.where(sizes > 1, uniform(user_hashes, seed + 3), 2)
    chosen = np.zeros(len(sizes), bool)
    chosen[np.argsort(luck)[: min(_USERS, np.count_nonzero(sizes > 1))]] = True

    # Half of the users lose their latest rows and half lose random ones: a choice must serve both purposes.
    draws, by_time = sample.entry_draws(item_hashes, seed + 4), uniform(user_hashes, seed + 5) < 0.5
    order = np.where(by_time[user], sample.time_order(draws), np.argsort(user + draws))
    from_the_end = sample.ratings.indptr[1:][user] - np.arange(len(user))
    held = np.zeros(len(user), bool)
    held[order] = chosen[user] & (from_the_end <= np.ceil(_HELD_OUT * sizes)[user])
    return held


def sample_of(model: FittedModel) -> History:
    stats = model.data.stats
    numbers = stats.raters * model.settings.model.rank
    # Never so few users that none is left, however many ratings each has.
    share = max(min(_SAMPLE / stats.ratings, _SAMPLED_NUMBERS / numbers), 20 / stats.raters)
    share = 1.0 if stats.ratings <= _WHOLE_UP_TO and numbers <= _WHOLE_NUMBERS else share
    sample = History.stacked(
        model.users.map(partial(_sample_users, share, stats.longest_history, model.settings.seed + 2)).collect()
    )
    return sample.take(ids.text_order(sample.user_ids))


def _sample_users(share: float, longest: int, seed: int, block: UserBlock) -> History:
    history = block.history
    usable = (history.counts > 0) & (history.counts <= longest)
    sample = history.take(np.flatnonzero(usable & (uniform(hash_text(history.user_ids), seed) < share)))
    return replace(sample, seen=csr_matrix(sample.ratings.shape, dtype=F32))  # what was only seen must sway no choice


def narrowed(model: FittedModel, sample: History) -> tuple[FittedModel, History]:
    """Both with only the sample's most rated items, so that no trial's cost grows with the catalogue."""
    if len(catalog := model.data.catalog) <= _SAMPLED_ITEMS:
        return model, sample
    counts = np.bincount(sample.ratings.indices, minlength=len(catalog))
    ties = uniform(hash_text(catalog.ids), model.settings.seed)
    kept = np.sort(np.argsort(-(counts + ties))[: min(_SAMPLED_ITEMS, int(np.count_nonzero(counts)))])
    number = np.full(len(catalog), ids.UNKNOWN, np.int32)
    number[kept] = np.arange(len(kept))

    def among_kept(events: Events) -> Events:
        events = events.only(number[events.items] != ids.UNKNOWN)
        return replace(events, values=with_columns(events.values, number, len(kept)))

    nothing_seen, earlier = (
        csr_matrix((len(sample), len(kept)), dtype=F32),
        sample.earlier and among_kept(sample.earlier),
    )
    sample = History.of(sample.user_ids, among_kept(sample.latest), nothing_seen, earlier)
    data = replace(model.data, catalog=Catalog(catalog.ids.take(kept), catalog.counts[kept], catalog.means[kept]))
    model = replace(model, data=data).with_component(model[Features].of_items(kept))
    return model, sample.take(np.flatnonzero(sample.counts))


def model_of(history: History, whole: FittedModel, blocks: int) -> FittedModel:
    ratings = history.ratings
    counts, sums = (np.bincount(ratings.indices, weights, ratings.shape[1]) for weights in (None, ratings.data))
    catalog = Catalog(whole.data.catalog.ids, counts, np.where(counts > 0, sums / np.maximum(counts, 1), np.nan))
    stats = replace(whole.data.stats, users=len(history), ratings=ratings.nnz, seen=0, guests=0)
    values = ratings.data.astype(np.float64)
    stats = replace(stats, mean=float(values.mean()), deviation=float(values.std()) or 1.0)
    stats = replace(stats, users_without_ratings=int(np.count_nonzero(history.counts == 0)))
    users = [UserBlock(history.take(rows)) for rows in np.array_split(np.arange(len(history)), blocks)]
    model = FittedModel(Dataset(catalog, stats), LocalBlocks(LocalRuntime(blocks), users), whole.settings)
    return model.with_component(whole[Features])
