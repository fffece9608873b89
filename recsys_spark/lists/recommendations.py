"""The `recommendations` table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Self

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.base import Blocks, Source
from recsys_spark.blocks.table import Columns, Table
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.data import requests
from recsys_spark.data.ids import UNKNOWN
from recsys_spark.kernels.arrays import offsets_of
from recsys_spark.kernels.fields import total
from recsys_spark.kernels.hashing import hash_text
from recsys_spark.kernels.topn import NONE
from recsys_spark.lists import lister, predictions
from recsys_spark.lists.figures import Exposure, ListFigures
from recsys_spark.lists.lister import Lister
from recsys_spark.lists.predictions import Predictor
from recsys_spark.lists.recipients import Recipients, recipients_of, require_known_users
from recsys_spark.lists.rules import ItemRules, Rules
from recsys_spark.methods.registry import method_named
from recsys_spark.methods.scoring import SOURCES, Hybrid, TopN, source_names
from recsys_spark.progress import log

_SAMPLED_USERS, _SAMPLED_PLACES = 1000, 100


@dataclass(frozen=True)
class _Batch:
    """Some users' lists. The arrays after `n` have a row for each filled place."""

    user_ids: pa.Array
    top: TopN
    n: int  # places in a list; with groups, a user has several side by side
    predictions: np.ndarray
    prediction_sources: np.ndarray
    reasons: np.ndarray | None  # item numbers, padded with NONE
    groups: pa.Array | None


@dataclass(frozen=True)
class _Counts:
    users: int
    unknown_users: int
    users_without_list: int
    rows_by_source: np.ndarray


@dataclass(frozen=True)
class BlockLists:
    batches: list[_Batch]
    counts: _Counts


@dataclass(frozen=True)
class _Summary:
    counts: _Counts
    items: np.ndarray  # that are in a list
    lists_by_item: np.ndarray
    sample: dict[int, np.ndarray]


@dataclass(frozen=True)
class Lists:
    blocks: Blocks[BlockLists]
    catalog: pa.Array
    schema: pa.Schema
    predicts_ratings: bool
    allowed_items: int
    rows: int | None = None
    exposure: Exposure | None = None  # once they have been counted

    @property
    def recommendations(self) -> Table[BlockLists]:
        return Table(self.blocks, partial(_list_rows, self.catalog, self.predicts_ratings), self.schema, self.rows)

    @property
    def predictions(self) -> Table[BlockLists]:
        """Of the recommended pairs."""
        schema = predictions.schema(self.schema.field("user_id").type, self.schema.field("item_id").type)
        return Table(self.blocks, partial(_prediction_rows, self.catalog), schema, self.rows)

    def counted(self) -> tuple["Lists", ListFigures]:
        """Makes the lists now."""
        blocks, summaries = self.blocks.keep(_summary)
        counts: _Counts = total(summary.counts for summary in summaries)
        shown = np.zeros(len(self.catalog), np.int64)
        for summary in summaries:
            shown[summary.items] += summary.lists_by_item
        sample = _first_users({user: items for summary in summaries for user, items in summary.sample.items()})
        figures = ListFigures(
            users=counts.users,
            unknown_users=counts.unknown_users,
            users_without_list=counts.users_without_list,
            coverage=round(int(np.count_nonzero(shown)) / self.allowed_items, 6),
            rows_by_source={name: int(n) for name, n in zip(SOURCES, counts.rows_by_source, strict=True) if n},
        )
        if figures.unknown_users == figures.users > 0:
            log.warning("The model knows none of the %s users asked for. Are their ids spelt alike?", figures.users)
        return replace(self, blocks=blocks, rows=figures.rows, exposure=Exposure(counts.users, shown, sample)), figures


def needs(model: FittedModel) -> Needs:
    yield from method_named(model.settings.recommend.method).needs(model)
    yield from predictions.needs(model)
    yield from lister.needs(model)


@dataclass(frozen=True)
class ListMaker:
    """All that turns recipients into lists."""

    lister: Lister
    predictor: Predictor
    because: bool
    user_type: pa.DataType

    @classmethod
    def of(cls, model: FittedModel, rules: ItemRules, user_type: pa.DataType) -> Self:
        settings = model.settings.recommend
        scorer = method_named(settings.method).scorer(model)
        if model.settings.hybrid.methods and not isinstance(scorer, Hybrid):
            log.warning("hybrid.methods has no effect, because recommend.method is '%s'", settings.method)
        return cls(Lister.of(model, scorer, rules), Predictor.of(model, scorer), settings.because, user_type)

    def with_choices(self, n: int, because: bool | None) -> "ListMaker":
        shorter = replace(self.lister, n=min(n, len(self.lister.catalog)))
        return replace(self, lister=shorter, because=self.because if because is None else because)

    def lists(self, recipients: Blocks[Recipients]) -> Lists:
        lister, item_type = self.lister, self.lister.stats.item_kind.arrow
        columns = {"user_id": self.user_type, "rank": pa.int32(), "item_id": item_type, "score": pa.float64()}
        columns |= {"predicted_rating": pa.float64(), "source": pa.string()}
        if lister.grouping:
            columns |= {"group": pa.string(), "group_rank": pa.int32()}
        if self.because:
            columns["because"] = pa.list_(item_type)
        blocks = recipients.map(partial(_recommend, lister, self.predictor, self.because))
        allowed = int(np.count_nonzero(lister.rules.allowed))
        return Lists(blocks, lister.catalog, pa.schema(columns), not lister.stats.implicit, allowed)


def recommend(model: FittedModel, rules: Rules, users: "Source | None" = None) -> Lists:
    """Lists for the users of a table with the standard column name, or for all users of the model."""
    request = None if users is None else requests.route_users(model.data, model.users.runtime, users, "users")
    asked = request.blocks if request else None
    rules.require_segments()
    if rules.candidates:
        require_known_users(model.users, asked, rules.candidates, "allowed_items")
        asked = asked or rules.candidates.map(attrgetter("users.ids"))
    if rules.exclusions:
        require_known_users(model.users, asked, rules.exclusions, "exclusions")
    user_type = request.types["user_id"] if request else rules.user_type or model.data.stats.user_kind.arrow
    return ListMaker.of(model, rules.items, user_type).lists(recipients_of(model.users, asked, rules))


def _recommend(lister: Lister, predictor: Predictor, because: bool, recipients: Recipients) -> BlockLists:
    by_source = np.zeros(len(SOURCES), np.int64)
    batches, unknown, without_list = [], 0, 0
    for user_ids, users, top, groups in lister.lists(recipients):
        filled = np.nonzero(top.items != NONE)
        values, sources = predictor(recipients.block, users.rows[filled[0]], top.items[filled])
        labels = None
        if lister.grouping and groups is not None:
            labels = lister.grouping.categories.labels.take(groups[filled[0], filled[1] // lister.n])
        batches.append(
            _Batch(user_ids, top, lister.n, values, sources, lister.reasons(users, top) if because else None, labels)
        )
        by_source += np.bincount(top.sources[filled], minlength=len(SOURCES))
        unknown += int(np.count_nonzero(users.rows == UNKNOWN))
        empty = users[(top.items == NONE).all(axis=1)]
        have_seen_all = np.diff(empty[empty.rows != UNKNOWN].met.indptr) == len(lister.catalog)
        without_list += len(empty) - int(np.count_nonzero(have_seen_all))
    return BlockLists(batches, _Counts(len(recipients.user_ids), unknown, without_list, by_source))


def _summary(lists: BlockLists) -> _Summary:
    listed = [np.empty(0, np.int32)]
    sample: dict[int, np.ndarray] = {}
    for batch in lists.batches:
        listed.append(batch.top.items[batch.top.items != NONE])
        hashes = hash_text(batch.user_ids)
        rows = np.argsort(hashes)[:_SAMPLED_USERS]
        sample |= dict(zip(hashes[rows].tolist(), batch.top.items[rows, :_SAMPLED_PLACES], strict=True))
    items, lists_by_item = np.unique(np.concatenate(listed), return_counts=True)
    return _Summary(lists.counts, items, lists_by_item, _first_users(sample))


def _first_users(sample: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """By their hashes, so that one night's sample has the users of the last."""
    return {user: sample[user] for user in sorted(sample)[:_SAMPLED_USERS]}


def _list_rows(catalog: pa.Array, predicts_ratings: bool, lists: BlockLists) -> Iterator[Columns]:
    for batch in lists.batches:
        filled = user, place = np.nonzero(batch.top.items != NONE)
        columns = {
            "user_id": batch.user_ids.take(user),
            "rank": place % batch.n + 1,
            "item_id": catalog.take(batch.top.items[filled]),
            "score": batch.top.scores[filled],
            "predicted_rating": batch.predictions if predicts_ratings else np.full(len(user), np.nan),
            "source": source_names(batch.top.sources[filled]),
        }
        if batch.groups is not None:
            has_list = batch.top.items[:, :: batch.n] != NONE
            columns |= {"group": batch.groups, "group_rank": has_list.cumsum(axis=1)[user, place // batch.n]}
        if batch.reasons is not None:
            given = batch.reasons != NONE
            columns["because"] = pa.ListArray.from_arrays(
                offsets_of(given.sum(axis=1)), catalog.take(batch.reasons[given])
            )
        yield columns


def _prediction_rows(catalog: pa.Array, lists: BlockLists) -> Iterator[Columns]:
    for batch in lists.batches:
        filled = np.nonzero(batch.top.items != NONE)
        user_ids, item_ids = batch.user_ids.take(filled[0]), catalog.take(batch.top.items[filled])
        yield predictions.columns(user_ids, item_ids, batch.predictions, batch.prediction_sources)
