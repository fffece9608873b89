"""What a user has done since the model was trained, folded in for one call."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_spark.blocks.local import InlineRuntime
from recsys_spark.components.fold_in import Folding, new_rows
from recsys_spark.components.model import FittedModel
from recsys_spark.data import ids
from recsys_spark.data.history import UserBlock
from recsys_spark.errors import InputError
from recsys_spark.io import names
from recsys_spark.io.local_tables import as_arrow, id_texts
from recsys_spark.progress import log

MOST_EVENTS = 100_000


@dataclass(frozen=True)
class Sessions:
    model: FittedModel
    folding: Folding

    @classmethod
    def of(cls, model: FittedModel) -> Self:
        if model.settings.recommend.method == "user_based" or "user_based" in model.settings.hybrid.methods:
            raise InputError("`user_based` needs all other users, so it takes no `history`. Use another method.")
        return cls(model, Folding.of(model))

    def added_to(self, block: UserBlock, user_id: str, history: Any) -> UserBlock:
        """Events of items that the model does not know are left out."""
        if len(history) > MOST_EVENTS:
            raise InputError(f"`history` has {len(history):,} events; the limit is {MOST_EVENTS:,}. Give the latest.")
        is_table = isinstance(history, pd.DataFrame | pa.Table)
        columns = self._standard(as_arrow(history)) if is_table else self._picks(history)
        events = self._in_order(columns, block) | {"user_id": pa.array([user_id] * len(history))}
        items = ids.numbers_in_sorted(columns["item_id"], self.model.data.catalog.ids)
        if (items == ids.UNKNOWN).all():
            log.warning("The model knows no item of this history, such as %r", str(columns["item_id"][0])[:60])
        cleaned = new_rows(replace(self.model, users=InlineRuntime().holding(block)), pa.table(events))
        folded = self.folding.into((block, cleaned.blocks.first().kept))[0]
        return folded if is_table else replace(folded, session=items)

    def _picks(self, item_ids: Any) -> dict[str, Any]:
        stats, texts = self.model.data.stats, id_texts(item_ids, "history")
        if stats.implicit:
            return {"item_id": texts}
        return {"item_id": texts, "rating": np.full(len(texts), stats.liked)}

    def _standard(self, events: pa.Table) -> dict[str, Any]:
        """The columns by their standard names. They may have those of the training ratings, and need no user."""
        settings = self.model.settings
        absent: dict[str, Any] = {
            role: None
            for role, chosen in vars(settings.columns).items()
            if chosen and names.plain(chosen) not in map(names.plain, events.column_names)
        }
        settings = replace(settings, columns=replace(settings.columns, **absent))
        if not names.candidates(events.column_names, "user", "ratings", settings):
            events = events.append_column("user_id", pa.nulls(len(events)))
        found = names.roles(events.column_names, "ratings", settings)
        if len(events[found["user"]].unique()) > 1:
            raise InputError("`history` has the events of several users. Give those of one.")
        columns = {names.STANDARD[role]: events[name] for role, name in found.items() if role not in ("user", "basket")}
        picks = self._picks(events[found["item"]].to_pylist())
        return picks | columns | {"item_id": picks["item_id"]}

    def _in_order(self, columns: dict[str, Any], block: UserBlock) -> dict[str, Any]:
        """Events without times come after all that the model knows, a second apart."""
        stats, turns = self.model.data.stats, np.arange(1, len(columns["item_id"]) + 1)
        if stats.timed and "timestamp" not in columns:
            last = np.fmax.reduce(block.history.entry_times, initial=stats.latest_time or 0)
            return columns | {"timestamp": pa.array((np.ceil(last) + turns).astype(np.int64), pa.timestamp("s"))}
        if stats.positioned and "position" not in columns:
            return columns | {"position": turns + np.fmax.reduce(block.history.positions, initial=0)}  # type: ignore[arg-type]
        return columns
