"""Whatever the default must choose, chosen on a slice of the training rows.

The work is bounded: it runs in the driver, on all ratings if they are few and otherwise on a sample of the users.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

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
from recsys_spark.models import blend, item_weights, popular
from recsys_spark.models.model import Model
from recsys_spark.models.part import Part
from recsys_spark.models.scoring import Users, batches
from recsys_spark.progress import Stages

_ONE_BLOCK_UP_TO, _WHOLE_UP_TO, _SAMPLE = 300_000, 1_200_000, 600_000  # ratings
_JUDGES, _FEWEST_JUDGES, _HELD_OUT = 3000, 30, 0.2
_DEPTH, _CANDIDATES = 30, 200  # nDCG at 30 is steadier than at 10
_HEADS = (1500, 4000)
_INTEREST_PENALTIES = (20.0, 60.0, 6.0)
_FIRST_BLEND = {"item_weights": 1.0, "links": 0.5, "interest": 0.25, "eras": 0.0, "content": 0.0, "popularity": 0.0}
_SHARES = (0, 0.125, 0.25, 0.5, 1, 2, 4)
_TRIED = {"content": (0, 0.5, 1, 2, 3, 4.5, 6), "popularity": (-0.3, -0.15, 0, 0.15, 0.3)}


@dataclass(frozen=True)
class Panel:
    """The users whose held-out, liked items judge each choice."""

    users: Users
    items: np.ndarray  # those that are scored
    wanted: csr_matrix  # users × `items`
    likes: np.ndarray
    liking: np.ndarray  # the chance that each of `items` is liked by anyone

    def signal(self, trial: Model, name: str) -> Callable[[slice], np.ndarray]:
        """A batch of users' scores from one signal of the blend, or the factor that `content` would apply."""
        scorer = blend.build(trial, {name: 1}, with_liking=False).only(self.items)
        held = {part: cells.concat(list(trial.data.engine.read(channel))) for part, channel in scorer.inputs.items()}
        users = replace(self.users, cells=self.users.cells | held)

        def scores(batch: slice) -> np.ndarray:
            picked, appeal, taste, _ = scorer.parts_of(users[batch])
            if name == "content":
                return np.asarray(taste @ scorer.tastes.T)
            return np.asarray(appeal @ scorer.appeal.T if appeal.shape[1] else (picked @ scorer.links).toarray())

        return scores

    def unseen_best(self, scores: np.ndarray, batch: slice, n: int) -> np.ndarray:
        return top_n(strike_out(scores * self.liking, self.users[batch].ratings[:, self.items]), n).columns

    def batches(self) -> list[slice]:
        return batches(len(self.users), len(self.items))

    def hits(self, columns: np.ndarray) -> np.ndarray:
        return contains(self.wanted, np.arange(len(columns))[:, None], columns)

    def ndcg(self, hits: np.ndarray) -> float:
        return float(list_metrics(hits, self.likes, _DEPTH)["ndcg"].mean())

    def merit(self, trial: Model, name: str) -> float:
        signal = self.signal(trial, name)
        return self.ndcg(
            self.hits(np.vstack([self.unseen_best(signal(batch), batch, _DEPTH) for batch in self.batches()]))
        )


def train(model: Model) -> Part:
    trial, panel = _hold_out(model)
    usual_penalty = 20 * (trial.data.facts.ratings / 1000) ** 0.5
    chosen: dict[str, Any] = {"interest.regularization": _INTEREST_PENALTIES[0], "item_based.head": _HEADS[-1]}
    chosen |= {"item_based.regularization": usual_penalty, "judges": len(panel.users)}
    trial.parts["validation"] = Part({}, facts=chosen)
    if len(panel.users) < _FEWEST_JUDGES:
        chosen["blend"] = _FIRST_BLEND | {"content": 1.0}
    else:
        _choose_interest(trial, panel, chosen)
        _choose_weights(trial, panel, chosen)
        chosen["blend"], chosen["ndcg_at_30"] = _choose_blend(trial, panel)
    # The noise in XᵀX, which the penalty holds down, grows with the root of the data.
    chosen["item_based.regularization"] *= (model.data.facts.ratings / trial.data.facts.ratings) ** 0.5
    return Part({}, facts=chosen)


def _best(options: Any, attempt: Callable[[Any], tuple[float, Part]], margin: float) -> tuple[Any, float, Part]:
    """The best option. The first is the usual one, and another must beat it by the margin."""
    tried = [(option, *attempt(option)) for option in options]
    return max(tried, key=lambda entry: entry[1] * (margin if entry is tried[0] else 1))


def _choose_interest(trial: Model, panel: Panel, chosen: dict[str, Any]) -> None:
    def attempt(penalty: float) -> tuple[float, Part]:
        chosen["interest.regularization"] = penalty
        trial.parts.pop("interest", None)
        return panel.merit(trial, "interest"), trial.parts["interest"]

    options = _INTEREST_PENALTIES[: None if trial.settings.interest.regularization == "auto" else 1]
    # The rating model and the neighbours stand on these vectors too, so a change must be well clear of chance.
    margin = 1 + max(0.05, 2 / len(panel.users) ** 0.5)
    chosen["interest.regularization"], _, trial.parts["interest"] = _best(options, attempt, margin)


def _choose_weights(trial: Model, panel: Panel, chosen: dict[str, Any]) -> None:
    given, catalog = trial.settings.item_based, trial.data.catalog
    head = item_weights.head_of(catalog.counts, trial.chosen("item_based.head"))
    gram = item_weights.head_gram(trial.data, head)

    def attempt(penalty: float, size: int) -> tuple[float, Part]:
        trial.parts["item_weights"] = item_weights.learned(gram, head[:size], penalty, len(catalog))
        return panel.merit(trial, "item_weights"), trial.parts["item_weights"]

    usual, size = trial.chosen("item_based.regularization"), _HEADS[0] if given.head == "auto" else len(head)
    options = [usual * scale for scale in ((1, 1 / 3, 3, 1 / 9) if given.regularization == "auto" else (1,))]
    penalty, merit, part = _best(options, partial(attempt, size=size), margin=1.005)
    if size < len(head) and (wider := attempt(penalty, len(head)))[0] > 1.01 * merit:
        size, part = len(head), wider[1]
    chosen |= {"item_based.regularization": penalty, "item_based.head": size}
    trial.parts["item_weights"] = part


def _choose_blend(trial: Model, panel: Panel) -> tuple[dict[str, float], float]:
    """One weight at a time, twice over, on each judge's most promising items."""
    names = [name for name in blend.SIGNALS if name != "eras" or trial.data.facts.timed]
    candidates, values = _candidates(trial, panel, names)
    real, hits = candidates != NONE, panel.hits(candidates)
    # Weights are searched in units of each signal's typical high score.
    units = {name: float(np.where(real, values[name], 0).max(axis=1).clip(0).mean()) or 1.0 for name in names}
    values["popularity"] = np.log1p(trial.data.catalog.counts[panel.items], dtype=F32)[candidates]
    place = np.arange(candidates.shape[1], dtype=np.int32)

    def merit(weights: Mapping[str, float]) -> float:
        pick = sum(values[name] * F32(weights[name] / units[name]) for name in names)
        tilt = np.exp(sum(values[name] * F32(weights[name]) for name in _TRIED))
        order = best_of(
            place, np.where(real, pick * tilt * panel.liking[candidates], -np.inf).astype(F32), _DEPTH
        ).columns
        return panel.ndcg(np.take_along_axis(hits, order, axis=1) & (order != NONE))

    weights, best = _FIRST_BLEND, merit(_FIRST_BLEND)
    for name in 2 * [*_TRIED, *names[1:]]:
        found, trying = max(
            ((merit(w), w) for w in (weights | {name: v} for v in _TRIED.get(name, _SHARES))), key=lambda pair: pair[0]
        )
        if found > best * 1.002:
            weights, best = trying, found
    scales = {name: units[names[0]] / unit for name, unit in units.items()}
    return {name: float(f"{weight * scales.get(name, 1):.3g}") for name, weight in weights.items()}, round(best, 4)


def _candidates(trial: Model, panel: Panel, names: list[str]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    signals = {name: panel.signal(trial, name) for name in (*names, "content")}
    gathered = []
    for batch in panel.batches():
        scores = {name: signal(batch) for name, signal in signals.items()}
        promise = sum(scores[name] / (scores[name].max(axis=1, keepdims=True).clip(0) + F32(1e-9)) for name in names)
        columns = panel.unseen_best(np.asarray(promise), batch, _CANDIDATES)
        gathered.append(
            {"columns": columns} | {name: np.take_along_axis(s, columns, axis=1) for name, s in scores.items()}
        )
    values = cells.concat(gathered)
    return values.pop("columns"), values


def _hold_out(model: Model) -> tuple[Model, Panel]:
    """A model of the sample without the judges' held-out rows, and the judges."""
    data, seed = model.data, model.settings.seed
    history = _sample(data, seed)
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

    kept = {"user_id": history["user_id"], "ratings": keep_entries(ratings, ~held)}
    kept |= {"times": history["times"][~held]} if "times" in history else {}
    trial = Model(
        _as_dataset(kept, data),
        model.settings,
        model.trainers,
        Stages(quiet=True),
        {"features": model.part("features")},
    )
    liked = keep_entries(
        ratings, held & (ratings.data > 0 if data.facts.implicit else ratings.data >= F32(data.facts.liked))
    )
    judges = np.flatnonzero(np.diff(liked.indptr))
    items = item_weights.head_of(trial.data.catalog.counts, blend.SCORED_IN_FULL)
    liking = popular.chance_of_liking(trial.data)[items].astype(F32)
    return trial, Panel(
        Users({"history": kept}, judges), items, liked[judges][:, items], np.diff(liked.indptr)[judges], liking
    )


def _sample(data: Dataset, seed: int) -> Cell:
    # Never so few users that none is left, however many ratings each has.
    share = 1.0 if data.facts.ratings <= _WHOLE_UP_TO else max(_SAMPLE / data.facts.ratings, 20 / data.facts.users)
    step = data.engine.run(partial(_sample_users, share, seed + 2), history=data.history)
    sample = cells.concat(list(step.reports()))
    return histories.users_of(sample, ids.text_order(sample["user_id"]))


def _sample_users(share: float, seed: int, block: int, history: Cell) -> Iterator[Letter]:
    yield report(**histories.users_of(history, np.flatnonzero(uniform(hash_text(history["user_id"]), seed) < share)))


def _as_dataset(history: Cell, whole: Dataset) -> Dataset:
    ratings = history["ratings"]
    blocks = 1 if ratings.nnz < _ONE_BLOCK_UP_TO else 2  # not by the machine's cores, so that all machines choose alike
    engine, shares = MemoryEngine(None, blocks, threads=blocks), np.array_split(np.arange(ratings.shape[0]), blocks)
    counts, sums = (np.bincount(ratings.indices, w, minlength=ratings.shape[1]) for w in (None, ratings.data))
    catalog = Catalog(whole.catalog.ids, counts, np.where(counts > 0, sums / np.maximum(counts, 1), np.nan))
    facts = replace(whole.facts, users=ratings.shape[0], ratings=ratings.nnz)
    dealt = engine.run(lambda block: [keep("history", histories.users_of(history, shares[block]))])
    return Dataset(engine, dealt.kept("history"), catalog, facts)
