"""`OnlineModel`: the batch's own scoring, for one user at a time."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_spark.blocks.local import InlineRuntime
from recsys_spark.components.item_space import Space
from recsys_spark.data import ids
from recsys_spark.data.interactions import IdColumn, Interactions
from recsys_spark.errors import InputError, explained
from recsys_spark.io.local_tables import id_texts
from recsys_spark.kernels.lazy import lazy
from recsys_spark.lists import matching, neighbors
from recsys_spark.lists.recipients import Recipients
from recsys_spark.lists.recommendations import ListMaker
from recsys_spark.serving.opening import Opened, open_model
from recsys_spark.serving.sessions import Sessions
from recsys_spark.store.user_rows import UserRows

_VISITOR = "\0visitor"  # stands for a user without an id
_LONGEST_LIST = 10_000

Id = int | str


class OnlineModel:
    """No call changes it, so threads may share one."""

    def __init__(self, opened: Opened) -> None:
        self._opened, self._model = opened, opened.model
        self._maker = ListMaker.of(opened.model, opened.rules, pa.string())

    @classmethod
    def load(cls, path: str | Path, settings: Mapping[str, Any] | None = None) -> Self:
        """Open an output folder's latest run, one run's folder or a saved model. `settings` beat the model's own."""
        with explained(f"Cannot open the model at {path}"):
            return cls(open_model(str(path), settings or {}))

    @explained()
    def recommend(
        self,
        user_id: Id | None = None,
        n: int | None = None,
        *,
        history: Iterable[Id] | pd.DataFrame | pa.Table | None = None,
        candidates: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
        attributes: Mapping[str, Any] | None = None,
        because: bool | None = None,
    ) -> pd.DataFrame:
        """One list, with the columns of `recommendations`.

        `history` has item ids, oldest first, or events; they add to the user's saved history. `candidates` are the only
        items to rank, and `exclude` are left out. `attributes` has the user's values for `rules.match`.
        """
        user = _VISITOR if user_id is None else id_texts([user_id], "user_id")[0].as_py()
        block = self._opened.block_of(user)
        if history is not None:
            events: Any = history if isinstance(history, pd.DataFrame | pa.Table) else id_texts(history, "history")
            block = self._sessions.added_to(block, user, events) if len(events) else block
        only = None if candidates is None else id_texts(candidates, "candidates")
        length = _length(n, self._model.settings.recommend.n if only is None else max(len(only), 1))
        recipients = Recipients(
            block,
            pa.array([user]),
            exclusions=_pairs(user, self._excluded(user, exclude)),
            candidates=_pairs(user, self._candidates(user, only)),
            segments=_pairs(user, self._segment(attributes)),
        )
        lists = self._maker.with_choices(length, because).lists(InlineRuntime().holding(recipients))
        table = lists.recommendations.collect()
        return table.set_column(0, "user_id", pa.repeat(user_id, len(table))).to_pandas(use_threads=False)

    def neighbors(self, item_id: Id, n: int | None = None) -> pd.DataFrame:
        """With the columns of `item_neighbors`. An item that the model does not know has none."""
        data, space = self._model.data, self._space
        items = ids.numbers_in_sorted(id_texts([item_id], "item_id"), data.catalog.ids)
        items = items[(items != ids.UNKNOWN) & space.placed[items]]
        length = min(_length(n, self._model.settings.neighbors.n), len(data.catalog))
        nearest = InlineRuntime().holding(list(space.nearest(items, length)))
        return neighbors.as_table(data, nearest).collect().to_pandas(use_threads=False)

    @lazy
    def _space(self) -> Space:
        return neighbors.offered_space(self._model, self._opened.rules)

    @lazy
    def _sessions(self) -> Sessions:
        return Sessions.of(self._model)

    def _excluded(self, user: str, given: Iterable[Id] | None) -> pa.Array | None:
        lists = [_saved_items(self._opened.exclusions, user), None if given is None else id_texts(given, "exclude")]
        lists = [item_ids for item_ids in lists if item_ids is not None]
        return pa.concat_arrays(lists) if lists else None

    def _candidates(self, user: str, given: pa.Array | None) -> pa.Array | None:
        """Those of the call take the place of the run's."""
        return _saved_items(self._opened.candidates, user) if given is None else given

    def _segment(self, attributes: Mapping[str, Any] | None) -> pa.Array | None:
        wanted, given = list(self._model.settings.rules.match), {k.lower(): v for k, v in (attributes or {}).items()}
        if sorted(name.lower() for name in wanted) != sorted(given):
            raise InputError(
                f"`attributes` must give the user's values for rules.match, which names {wanted or 'none'}."
            )
        return matching.segment_names([pa.array([given[name.lower()]]) for name in wanted]) if wanted else None


def _length(n: int | None, usual: int) -> int:
    if n is not None and (not isinstance(n, int | np.integer) or not 1 <= n <= _LONGEST_LIST):
        raise InputError(f"n = {n!r}: should be a whole number from 1 to {_LONGEST_LIST:,}.")
    return usual if n is None else int(n)


def _saved_items(rows: UserRows | None, user: str) -> pa.Array | None:
    if rows is None:
        return None
    row = rows.row_of(user)
    return pa.array([], pa.string()) if row is None else row["item_ids"].combine_chunks().flatten()


def _pairs(user: str, item_ids: pa.Array | None) -> Interactions | None:
    if item_ids is None:
        return None
    users = IdColumn(pa.array([user]), np.zeros(len(item_ids), np.int32))
    return Interactions(users, IdColumn.of(pa.chunked_array([item_ids])))
