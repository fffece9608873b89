"""A few lists and neighbours by title, for people to look at."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from recsys_spark.engine.base import Letter, report
from recsys_spark.engine.cells import Cell
from recsys_spark.kernels.topn import NONE
from recsys_spark.lists.lister import Lister
from recsys_spark.lists.rules import Rules
from recsys_spark.models.item_space import Space
from recsys_spark.models.model import Model
from recsys_spark.models.scoring import SOURCES

_USERS, _ITEMS, _PLACES = 3, 6, 6


def _title(model: Model, item: int) -> str:
    catalog = model.data.catalog
    title = catalog.table["title"][item].as_py() if catalog.table and "title" in catalog.table.column_names else None
    return str(title or catalog.ids[item].as_py())[:200]


def lists(model: Model, rules: Rules) -> list[dict[str, Any]]:
    lister = Lister.of(model, model.scorer(), rules)
    step = model.data.engine.run(partial(_some_lists, lister), history=model.data.history, **lister.inputs)
    return [
        {
            "user": cell["user_id"][0].as_py(),
            "liked": [_title(model, item) for item in cell["liked"]],
            "listed": [
                (_title(model, item), SOURCES[source])
                for item, source in zip(cell["items"], cell["sources"], strict=True)
                if item != NONE
            ],
        }
        for cell in list(step.reports())[:_USERS]
    ]


def _some_lists(lister: Lister, block: int, **cells: Cell) -> Iterator[Letter]:
    """Of users with a middling history, in the first few blocks."""
    history = cells["history"]
    by_size = np.argsort(np.diff(history["ratings"].indptr), kind="stable")
    rows = by_size[2 * len(by_size) // 3 :][: _USERS if block < _USERS else 0]
    for batch, users, picks in lister.lists(cells, history["user_id"].take(rows)):
        for place, row in enumerate(rows[batch]):
            own = users.ratings[place]
            liked = own.indices[np.argsort(-own.data, kind="stable")[:_PLACES]]
            shown = {"items": picks.items[place, :_PLACES], "sources": picks.sources[place, :_PLACES]}
            yield report(user_id=history["user_id"].take([row]), liked=liked, **shown)


def neighbors(model: Model, rules: Rules) -> list[dict[str, Any]]:
    """Of items from the most rated down to the fairly rare."""
    counts = model.data.catalog.counts
    by_count = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    chosen = by_count[np.unique(np.geomspace(1, max(1, len(by_count) // 10), _ITEMS).astype(int)) - 1]
    return [
        {"item": _title(model, item), "near": [_title(model, other) for other in others if other != NONE]}
        for items, near in Space.of(model, rules.allowed).nearest(chosen, _PLACES)
        for item, others in zip(items, near.columns, strict=True)
    ]
