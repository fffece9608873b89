"""The `also_liked` table: association rules between pairs of items."""

from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.table import Table
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.components.together import BoughtTogether, liked_together
from recsys_spark.lists.rules import ItemRules


def needs(model: FittedModel) -> Needs:
    return [BoughtTogether] if model.data.stats.baskets else []


def also_liked(model: FittedModel, rules: ItemRules) -> Table[Any]:
    data, settings = model.data, model.settings.also_liked
    found = model[BoughtTogether].associations if needs(model) else liked_together(model, rules.allowed)
    rules_found = found.strongest(np.arange(len(data.catalog)), rules.allowed, settings, settings.n)
    item, place, entries = (values[rules.offered[rules_found[0]]] for values in rules_found)
    other, together = found.together.indices[entries], found.together.data[entries].astype(np.int64)
    confidence = together / found.counts[item]
    columns = {
        "item_id": data.catalog.ids.take(item),
        "rank": place + 1,
        "also_liked_id": data.catalog.ids.take(other),
        "count": together,
    }
    measures = {
        "support": together / max(found.total, 1),
        "confidence": confidence,
        "lift": confidence * found.total / found.counts[other],
    }
    kind = data.stats.item_kind.arrow
    types = {"item_id": kind, "rank": pa.int32(), "also_liked_id": kind, "count": pa.int64()}
    return Table.held(columns | measures, pa.schema(types | dict.fromkeys(measures, pa.float64())))
