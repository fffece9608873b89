"""What a log has beside its users' histories: guests' rows, and baskets. They are not stored."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix

from recsys_spark.data import ids
from recsys_spark.data.events import Events
from recsys_spark.data.interactions import Interactions
from recsys_spark.kernels.arrays import F32, with_columns
from recsys_spark.kernels.hashing import mix

GUEST = "\x00guest "  # starts a guest's stand-in id, which goes on with the basket or the item, to spread the rows
NO_BASKET = 0


@dataclass(frozen=True)
class Visits:
    guests: Events  # one row, with all of their picks
    baskets: csr_matrix  # baskets × items: 1 / √(the number of the buyer's baskets that hold the item)

    def numbered(self, numbers: np.ndarray, width: int) -> "Visits":
        """Without the items that have no number, which only guests have met."""
        guests, baskets = (
            events.only(numbers[events.items] != ids.UNKNOWN) for events in (self.guests, Events(self.baskets))
        )
        return Visits(
            replace(guests, values=with_columns(guests.values, numbers, width)),
            with_columns(baskets.values, numbers, width),
        )


def is_guest(rows: Interactions) -> np.ndarray:
    return np.asarray(np.asarray(pc.starts_with(rows.users.ids, GUEST))[rows.users.places])


def with_guest_ids(table: pa.Table, are_guests: np.ndarray) -> pa.Table:
    spread_by = pc.coalesce(*(ids.as_text(table[name]) for name in ("basket", "item_id") if name in table.column_names))
    user_ids = pc.if_else(are_guests, pc.binary_join_element_wise(GUEST, spread_by, ""), ids.as_text(table["user_id"]))
    return table.set_column(table.column_names.index("user_id"), "user_id", user_ids)


def visits_of(picks: Interactions) -> Visits:
    """Columns are places in `picks.items.ids`."""
    assert picks.values is not None
    width, item, guest = len(picks.items.ids), picks.items.places, is_guest(picks)
    values = csr_matrix((picks.values[guest].astype(F32), item[guest], [0, guest.sum()]), (1, width))
    guests = Events(values, None if picks.times is None else picks.times[guest])
    if picks.baskets is None:
        return Visits(guests, csr_matrix((0, width), dtype=F32))

    rows = np.flatnonzero(picks.baskets != NO_BASKET)
    user, item = picks.users.places[rows].astype(np.int64), item[rows]
    keys, basket = np.unique(picks.baskets[rows] ^ mix(user), return_inverse=True)
    once = np.unique(basket.astype(np.int64) * width + item, return_index=True)[1]
    _, pair, repeats = np.unique(user[once] * width + item[once], return_inverse=True, return_counts=True)
    weights = (repeats[pair] ** -0.5).astype(F32)
    return Visits(guests, csr_matrix((weights, (basket[once], item[once])), (len(keys), width)))
