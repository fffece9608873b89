"""Today's item table in place of a trained model's own: stock, withdrawals and new items, without retraining."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
from recsys_spark.kernels.arrays import spread_rows, with_columns

_FROM_CONTENT = (Features, NewItemLinks, ContentRegressions, DistanceWeights)  # these are made again


def with_todays_items(model: FittedModel, items: ItemTable, training: Training) -> FittedModel:
    old = model.data.catalog
    stats = replace(model.data.stats, item_kind=items.match(model.data.stats.item_kind, old.ids))
    item_ids, (place, _) = ids.unite([old.ids, items.ids])
    size, old_number = len(item_ids), ids.numbers_in(item_ids, old.ids)
    counts, means = spread_rows(old.counts, place, size), np.append(old.means, np.nan)[old_number]
    catalog = Catalog(item_ids, counts, means, items.aligned(item_ids), ids.numbers_in(item_ids, items.ids) != UNKNOWN)

    remade = [kind.name for kind in _FROM_CONTENT]
    kept = [part for part in model.components.values() if part.is_stored and part.name not in remade]
    model = replace(
        model,
        data=replace(model.data, catalog=catalog, stats=stats),
        users=model.users.map(partial(_renumbered_block, place, size)),
        components={part.name: _renumbered(part, place, size) for part in kept},
    )
    model = model.with_component(Features.of(_with_saved_content(catalog, old), size, model.settings))
    if model.has(Rating) and size > len(old):
        model = model.trained(lambda _: [NewItemLinks], training)
        model = model.with_component(_rating_of_new_items(model[Rating], model[NewItemLinks], old_number == UNKNOWN))
    return model


def _renumbered(component: Component, place: np.ndarray, size: int) -> Component:
    stored = component.stored()
    items = {name: spread_rows(rows, place, size) for name, rows in stored.items.items()}
    items |= {name: with_columns(items[name], place, size) for name in component.item_by_item}
    return component.from_stored(Stored(items, stored.facts))


def _renumbered_block(place: np.ndarray, size: int, block: UserBlock) -> UserBlock:
    history, earlier = block.history, block.history.earlier
    ratings, seen = (with_columns(matrix, place, size) for matrix in (history.ratings, history.seen))
    earlier = earlier and replace(earlier, values=with_columns(earlier.values, place, size))
    return replace(block, history=replace(history, ratings=ratings, seen=seen, earlier=earlier), visits=None)


def _with_saved_content(today: Catalog, saved: Catalog) -> pa.Table | None:
    """Withdrawn items are still in histories, so they keep their content. So do columns that today's table lacks."""
    columns = {} if today.table is None else {name: today.table[name] for name in today.table.column_names}
    if saved.table is not None:
        number = np.arange(len(today))
        before = saved.table.take(pc.index_in(today.ids, value_set=saved.ids))
        for name in before.column_names:
            now = columns.setdefault(name, before[name])
            with suppress(pa.ArrowException):  # the column has changed its type
                both = pa.chunked_array([*now.chunks, *before[name].cast(now.type).chunks], now.type)
                columns[name] = both.take(number + len(today) * today.unlisted)
    return pa.table(columns) if columns else None


def _rating_of_new_items(rating: Rating, links: NewItemLinks, is_new: np.ndarray) -> Rating:
    """As in training, only the self-tuning model says more of an unrated item than the mean for new items."""
    stored = rating.stored()
    items = {name: values.copy() for name, values in stored.items.items()}
    items["mean"][is_new] = rating.new_item_mean
    if isinstance(rating.learned, Posterior):
        linked = is_new & (np.diff(links.weights.indptr) > 0)
        for values in items.values():
            values[linked] = links.carried_over(values)[linked]
    return rating.from_stored(Stored(items, stored.facts))
