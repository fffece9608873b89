"""Today's item table in place of a trained model's own: stock, withdrawals and new items, without retraining.

New items take the numbers after all others, so that no trained array has to move. Such a model is never saved.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.components.content import ContentRegressions
from recsys_spark.components.features import Features
from recsys_spark.components.model import Component, FittedModel, Stored, Training
from recsys_spark.components.near_items import DistanceWeights
from recsys_spark.components.new_item_links import NewItemLinks
from recsys_spark.components.rating import Rating
from recsys_spark.components.variational import Posterior
from recsys_spark.data import ids
from recsys_spark.data.dataset import Catalog
from recsys_spark.data.history import UserBlock
from recsys_spark.data.ids import UNKNOWN
from recsys_spark.data.items import ItemTable
from recsys_spark.kernels.arrays import padded

_FROM_CONTENT = (Features, NewItemLinks, ContentRegressions, DistanceWeights)  # these are made again


def with_todays_items(model: FittedModel, items: ItemTable, training: Training) -> FittedModel:
    old = model.data.catalog
    stats = replace(model.data.stats, item_kind=items.match(model.data.stats.item_kind, old.ids))
    item_ids = pa.concat_arrays([old.ids, items.ids.filter(ids.numbers_in(items.ids, old.ids) == UNKNOWN)])
    size, listed = len(item_ids), ids.numbers_in(item_ids, items.ids) != UNKNOWN
    means = np.append(old.means, np.full(size - len(old), np.nan))
    catalog = Catalog(item_ids, padded(old.counts, size), means, items.aligned(item_ids), listed)

    remade = [kind.name for kind in _FROM_CONTENT]
    kept = {
        name: _grown(part, size) for name, part in model.components.items() if part.is_stored and name not in remade
    }
    users = model.users.map(partial(_widened, size))
    model = replace(model, data=replace(model.data, catalog=catalog, stats=stats), users=users, components=kept)
    model = model.with_component(Features.of(_with_saved_content(catalog, old), size, model.settings))
    if model.has(Rating) and size > len(old):
        model = model.trained(lambda _: [NewItemLinks], training)
        model = model.with_component(_rating_of_new_items(model[Rating], model[NewItemLinks], len(old)))
    return model


def _grown(component: Component, size: int) -> Component:
    stored = component.stored()

    def grown(name: str, rows: Any) -> Any:
        return padded(rows, size, size if name in component.item_by_item else None)

    return component.from_stored(Stored({name: grown(name, rows) for name, rows in stored.items.items()}, stored.facts))


def _widened(size: int, block: UserBlock) -> UserBlock:
    def wider(matrix: csr_matrix) -> csr_matrix:
        return padded(matrix, matrix.shape[0], size)

    history, earlier = block.history, block.history.earlier
    earlier = earlier and replace(earlier, values=wider(earlier.values))
    history = replace(history, ratings=wider(history.ratings), seen=wider(history.seen), earlier=earlier)
    return replace(block, history=history, visits=None)


def _with_saved_content(today: Catalog, saved: Catalog) -> pa.Table | None:
    """Withdrawn items are still in histories, so they keep their content. So do columns that today's table lacks."""
    columns = {} if today.table is None else {name: today.table[name] for name in today.table.column_names}
    if saved.table is not None:
        number = np.arange(len(today))
        before = saved.table.take(pa.array(number, mask=number >= len(saved)))
        for name in before.column_names:
            now = columns.setdefault(name, before[name])
            with suppress(pa.ArrowException):  # the column has changed its type
                both = pa.chunked_array([*now.chunks, *before[name].cast(now.type).chunks], now.type)
                columns[name] = both.take(number + len(today) * today.unlisted)
    return pa.table(columns) if columns else None


def _rating_of_new_items(rating: Rating, links: NewItemLinks, first_new: int) -> Rating:
    """As in training, only the self-tuning model says more of an unrated item than the mean for new items."""
    stored, new = rating.stored(), slice(first_new, None)
    items = {name: values.copy() for name, values in stored.items.items()}
    items["mean"][new] = rating.new_item_mean
    if isinstance(rating.learned, Posterior):
        linked = first_new + np.flatnonzero(np.diff(links.weights.indptr)[new])
        for values in items.values():
            values[linked] = links.carried_over(values)[linked]
    return rating.from_stored(Stored(items, stored.facts))
