"""What the rules that need Spark came to. It is stored with the model, so that `serving` can apply them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.table import Columns, Table
from recsys_spark.data.dataset import Catalog
from recsys_spark.data.interactions import Interactions
from recsys_spark.kernels.arrays import offsets_of
from recsys_spark.lists.rules import Rules

EXCLUSIONS, CANDIDATES = "rules_exclusions", "rules_candidates"
_BY_USER = pa.schema({"user_id": pa.string(), "item_ids": pa.list_(pa.string())})


def table_of(rule: str) -> str:
    return f"rules_{rule}"


def export_rules(catalog: Catalog, rules: Rules) -> dict[str, Table[Any]]:
    tables: dict[str, Table[Any]] = {
        table_of(rule): Table.held(
            {"item_id": catalog.ids.filter(pa.array(named))}, pa.schema({"item_id": pa.string()})
        )
        for rule, named in rules.named_items.items()
    }
    for name, pairs in ((EXCLUSIONS, rules.exclusions), (CANDIDATES, rules.candidates)):
        if pairs:
            tables[name] = Table(pairs, _row_for_each_user, _BY_USER)
    return tables


def _row_for_each_user(pairs: Interactions) -> Iterator[Columns]:
    counts = np.bincount(pairs.users.places, minlength=len(pairs.users.ids))
    item_ids = pairs.items.text().take(np.argsort(pairs.users.places, kind="stable"))
    yield {"user_id": pairs.users.ids, "item_ids": pa.ListArray.from_arrays(offsets_of(counts), item_ids)}
