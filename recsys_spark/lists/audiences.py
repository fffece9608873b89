"""The `audiences` table: the users who are most likely to pick each item.

A user's score is the sum, over their picks, of the pick's weight × how strongly it leads to the item. So it grows with
both activity and taste, and compares across users. An average user has about 1.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.sparse import csr_matrix

from recsys_spark.blocks.base import Addressed
from recsys_spark.blocks.table import Table
from recsys_spark.components.cooccurrence import Cooccurrence
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.components.new_item_links import NewItemLinks
from recsys_spark.components.picks import picks_among
from recsys_spark.components.trends import Trends, ages_of
from recsys_spark.data.dataset import Statistics
from recsys_spark.data.history import History
from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import F32, batches, with_data
from recsys_spark.kernels.pairs import dense_product
from recsys_spark.kernels.topn import Limits, best_positive
from recsys_spark.lists import members
from recsys_spark.lists.members import Members
from recsys_spark.lists.recipients import Recipients, recipients_of
from recsys_spark.lists.rules import ItemRules, Rules, listed_items
from recsys_spark.progress import log

_ACTIVITY_SHARE = 0.4  # of a score comes from picking anything at all
_RECENT_SHARE, _HALF_LIFE = 0.3, 0.1  # of a pick's weight fades, with this half-life in shares of the log
_USERS_AT_ONCE = 100_000


@dataclass(frozen=True)
class _Search:
    stats: Statistics
    catalog: pa.Array
    rules: ItemRules
    items: np.ndarray
    leads: csr_matrix  # those items × all items; an average pick has 1
    noted_times: list[float] | None
    n: int


def needs(model: FittedModel) -> Needs:
    return [Cooccurrence, NewItemLinks, *[Trends] * model.data.stats.timed]


def wanted_items(model: FittedModel, rules: Rules) -> np.ndarray:
    """It needs no training, so a run can be refused early."""
    data, settings, most = model.data, model.settings.audiences, model.settings.output.max_pairs
    rules.require_segments()
    if isinstance(settings.items, tuple):
        wanted = listed_items(data, "audiences.items", settings.items, all_must_be_known=True)
    else:
        wanted = (data.catalog.counts == 0) | (settings.items == "all")
    items = np.flatnonzero(wanted & rules.items.allowed)
    if isinstance(settings.items, tuple) and len(items) < wanted.sum():
        log.warning("%s of audiences.items are barred by the rules, and get no audience", wanted.sum() - len(items))
    if (rows := len(items) * min(settings.n, data.stats.raters)) > most:
        raise InputError(
            f"audiences would have {rows:,} rows, and output.max_pairs is {most:,}. Name fewer audiences.items."
        )
    return items


def audiences(model: FittedModel, rules: Rules) -> Table[list[Members]]:
    data, stats, items, n = model.data, model.data.stats, wanted_items(model, rules), model.settings.audiences.n
    leads = (model[Cooccurrence].weights + model[NewItemLinks].weights)[items]
    usual = leads @ (data.catalog.counts / data.catalog.counts.sum())
    leads = (sparse.diags(np.divide(1, usual, out=np.zeros_like(usual), where=usual > 0)) @ leads).astype(F32)
    search = _Search(
        stats, data.catalog.ids, rules.items, items, leads, model[Trends].times if stats.timed else None, n
    )
    by_item = recipients_of(model.users, None, rules).exchange(
        partial(_best_of_block, search, model.users.runtime.blocks)
    )
    columns = {
        "item_id": stats.item_kind.arrow,
        "rank": pa.int32(),
        "user_id": stats.user_kind.arrow,
        "score": pa.float64(),
    }
    return Table(by_item, partial(members.best_of_all, data.catalog.ids, n), pa.schema(columns))


def _pick_weights(search: _Search, history: History) -> csr_matrix:
    picks, stats = picks_among(history.latest, search.stats), search.stats
    weights = np.full(len(picks), stats.raters / stats.ratings)
    if search.noted_times and picks.times is not None:
        faded = np.exp2(ages_of(picks.times, search.noted_times) / -_HALF_LIFE) * np.log(2) / _HALF_LIFE
        weights *= 1 - _RECENT_SHARE + _RECENT_SHARE * faded
    return with_data(picks.values, weights.astype(F32))


def _best_of_block(search: _Search, blocks: int, recipients: Recipients) -> Addressed[Members]:
    for user_ids, users, limits in recipients.batches(search.rules, search.catalog, _USERS_AT_ONCE):
        by_item = _pick_weights(search, users.history).T.tocsr()
        activity, everyone = np.ones(by_item.shape[0], F32) @ by_item, np.ones(len(users), bool)
        excluded, only = limits.excluded.T.tocsr(), None if limits.only is None else limits.only.T.tocsr()
        places = np.flatnonzero(limits.allowed[search.items])
        for batch in batches(len(places), len(users)):
            items = search.items[places[batch]]
            scores = dense_product(search.leads[places[batch]] * F32(1 - _ACTIVITY_SHARE), by_item)
            scores += F32(_ACTIVITY_SHARE) * activity
            if only is not None:
                scores *= only[items].toarray() > 0
            best = best_positive(scores, min(search.n, len(users)), Limits(everyone, excluded[items]))
            yield from members.by_item_block(items, best, user_ids, blocks)
