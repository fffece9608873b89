"""Kinds of event, such as views and purchases, and what each is worth.

Inside the product an event's value is in purchases: one purchase is 1, a view 0.2, and a refund −1.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys_spark.data import ids
from recsys_spark.data.netting import DISLIKE, value_of
from recsys_spark.errors import InputError
from recsys_spark.io.names import listed, plain
from recsys_spark.progress import log

_USUAL = {
    "view": (1, "views viewed pageview pv productview productviewed viewitem itemview detailview visit open read"),
    "click": (1, "clicks clicked tap select selectitem productclick productclicked"),
    "play": (2, "plays played watch watched listen listened stream streamed start"),
    "cart": (3, "addtocart addedtocart addcart cartadd atc basket addtobasket productadded checkout begincheckout"),
    "save": (3, "saved wishlist addtowishlist watchlist addtolist bookmark share shared download"),
    "like": (4, "likes liked favorite favourite fav love thumbsup upvote complete completed finish finished"),
    "purchase": (
        5,
        "purchases purchased buy bought order ordered orderplaced ordercompleted transaction sale paid rent",
    ),
    "refund": (-5, "refunds refunded return returned cancel cancelled canceled cancellation orderrefunded"),
    "dislike": (-5, "dislikes disliked thumbsdown downvote hide notinterested"),
    "impression": (0, "impressions shown viewitemlist"),
    "undo": (0, "removefromcart removecart productremoved unlike skip skipped pause"),
}
_FAMILY = {spelling: family for family, (_, others) in _USUAL.items() for spelling in (family, *others.split())}
_MOST_KINDS, _MOST_UNKNOWN = 200, 0.2  # the second is a share of the rows


@dataclass(frozen=True)
class KindCount:
    kind: str
    rows: int
    weight: float | None  # None for a kind that we do not know, whose rows are ignored

    def __str__(self) -> str:
        meaning = "unknown, so ignored" if self.weight is None else f"weight {self.weight:g}"
        if self.weight is not None and self.weight <= 0:
            is_refund = _FAMILY.get(plain(self.kind)) == "refund"
            meaning += ", ignored" if not self.weight else ", cancels a purchase" if is_refund else ", a dislike"
        return f"{self.rows:,} × {self.kind[:60]} ({meaning})"


def weight_of(kind: str, chosen: Mapping[str, float]) -> float | None:
    """A setting for the very spelling beats one for its family, and that beats the usual weight."""
    by_name, family = {plain(name): weight for name, weight in chosen.items()}, _FAMILY.get(plain(kind))
    return by_name.get(plain(kind), by_name.get(family or "", float(_USUAL[family][0]) if family else None))


def event_values(
    kinds: pa.ChunkedArray, quantities: np.ndarray | None, chosen: Mapping[str, float]
) -> tuple[np.ndarray, Counter[str]]:
    """Each row's value, which is NaN if its kind is ignored, and the rows of each kind.

    Only purchases and refunds have a quantity, so that several of a thing in a cart are no purchase.
    """
    distinct, place = ids.distinct(kinds)
    if len(distinct) > _MOST_KINDS:
        raise InputError(
            f"The event column has over {_MOST_KINDS} different values, such as {listed(distinct[:3].to_pylist())}. "
            'Set columns.event to a column of kinds such as view and purchase, or to "" for none.'
        )
    names = distinct.to_pylist()
    weights = np.array([weight_of(name, chosen) or np.nan for name in names], float)
    family = np.array([_FAMILY.get(plain(name), "") for name in names])
    is_refund, purchase = (family == "refund") & (weights < 0), weight_of("purchase", chosen) or 0
    unit = purchase if purchase > 0 else _USUAL["purchase"][0]
    values = np.where(is_refund, -1, np.where(weights < 0, DISLIKE, weights / unit))[place]
    if quantities is not None:
        amounts = np.nan_to_num(quantities, nan=1.0)
        values = np.where(is_refund[place], -np.abs(amounts), values)
        values = np.where(((family == "purchase") & (weights > 0))[place], value_of(amounts), values)
    return values, Counter(dict(zip(names, np.bincount(place, minlength=len(names)).tolist(), strict=True)))


def count_kinds(chunks: Iterable[Counter[str]], chosen: Mapping[str, float]) -> list[KindCount]:
    """The most common first. Refuses a log in which many rows are of kinds that we do not know."""
    rows = sum(chunks, Counter())
    kinds = [KindCount(kind, rows[kind], weight_of(kind, chosen)) for kind in sorted(rows, key=lambda k: (-rows[k], k))]
    if idle := [name for name in chosen if plain(name) not in {*_FAMILY, *map(plain, rows)}]:
        log.warning("No event is of the kind %s, so its weight under events.weights has no effect", listed(idle))
    if unknown := [kind for kind in kinds if kind.weight is None]:
        ignored, names = sum(kind.rows for kind in unknown), listed([kind.kind for kind in unknown])
        example = f"events.weights.{plain(unknown[0].kind)[:40]} = 2"
        fix = f"Give each a weight, as in {example}: a view has 1, and 0 ignores the kind"
        if ignored > _MOST_UNKNOWN * rows.total():
            raise InputError(
                f"{ignored:,} of {rows.total():,} rows are events of unknown kinds: {names}. {fix}. "
                'If the column holds no kinds of event, set columns.event = "".'
            )
        log.warning("Ignored %s event(s) of unknown kinds: %s. %s", f"{ignored:,}", names, fix)
    return kinds
