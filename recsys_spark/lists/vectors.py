"""The tables `user_vectors` and `item_vectors`. The highest products of the two are the lists of `interest`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.table import Columns, Table
from recsys_spark.components.interest import Interest
from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.data.history import UserBlock, UserFactors
from recsys_spark.lists.rules import Rules

_VECTOR = pa.list_(pa.float32())


def needs(model: FittedModel) -> Needs:
    return [Interest]


def item_vectors(model: FittedModel, rules: Rules) -> Table[Any]:
    """Of the items that the rules allow."""
    allowed, data = np.flatnonzero(rules.items.allowed), model.data
    columns = {"item_id": data.catalog.ids.take(allowed), "vector": model[Interest].factors[allowed]}
    return Table.held(columns, pa.schema({"item_id": data.stats.item_kind.arrow, "vector": _VECTOR}))


def user_vectors(model: FittedModel, rules: Rules) -> Table[UserBlock]:
    return Table(model.users, _user_rows, pa.schema({"user_id": model.data.stats.user_kind.arrow, "vector": _VECTOR}))


def _user_rows(block: UserBlock) -> Iterator[Columns]:
    yield {"user_id": block.history.user_ids, "vector": block.of(Interest.name, UserFactors).factors}
