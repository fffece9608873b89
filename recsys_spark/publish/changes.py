"""What a run's lists are like, and how they differ from those of the last published run."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys_spark.data.dataset import Catalog
from recsys_spark.kernels.hashing import hash_text
from recsys_spark.kernels.topn import NONE
from recsys_spark.lists.figures import Exposure

_ITEMS_KEPT, _ITEMS_SHOWN, _MOVERS = 2000, 10, 5


@dataclass(frozen=True)
class Recommended:
    item_id: str
    title: str
    share: float  # of all lists
    share_before: float | None = None


@dataclass(frozen=True)
class ListsProfile:
    """It lies in a run's folder, for the next run to compare with."""

    sample: dict[str, list[int]]  # some users' lists; both the users and the items are hashes of their ids
    top: list[Recommended]  # the most recommended first

    @classmethod
    def of(cls, exposure: Exposure, catalog: Catalog) -> Self:
        top = np.argsort(-exposure.lists_by_item, kind="stable")[:_ITEMS_KEPT]
        top = top[exposure.lists_by_item[top] > 0]
        shares = np.round(exposure.lists_by_item[top] / max(exposure.users, 1), 6).tolist()
        item_hashes = hash_text(catalog.ids) >> np.uint64(32)
        return cls(
            {f"{user:x}": item_hashes[items[items != NONE]].tolist() for user, items in exposure.sample.items()},
            list(map(Recommended, catalog.ids.take(top).to_pylist(), catalog.titles(top), shares)),
        )

    def most_recommended(self, before: "ListsProfile | None") -> list[Recommended]:
        return _beside(self, before)[:_ITEMS_SHOWN] if before else self.top[:_ITEMS_SHOWN]


@dataclass(frozen=True)
class Churn:
    """Over the sampled users who have a list in both runs."""

    users: int
    new_share: float  # the mean share of a list that is new
    lists_by_new_share: dict[str, float]  # the share of the lists of which nothing is new, up to half, and so on

    @classmethod
    def of(cls, now: ListsProfile | None, before: ListsProfile | None) -> Self | None:
        if now is None or before is None:
            return None
        both = [(set(items), set(before.sample.get(user, ()))) for user, items in now.sample.items()]
        new = np.array([len(today - earlier) / len(today) for today, earlier in both if today and earlier])
        if not len(new):
            return None
        groups = {"none": new == 0, "up to half": (new > 0) & (new <= 0.5), "over half": (new > 0.5) & (new < 1)}
        shares = {name: round(float(within.mean()), 4) for name, within in (groups | {"all": new == 1}).items()}
        return cls(len(new), round(float(new.mean()), 4), shares)


@dataclass(frozen=True)
class Extent:
    """Of the data that a run was made from."""

    rows: int | None  # None if it read no ratings
    ratings: int
    users: int
    items: int
    first_time: str | None
    last_time: str | None


@dataclass(frozen=True)
class Changes:
    since: str  # the last published run's id
    before: Extent
    now: Extent
    churn: Churn | None
    risers: list[Recommended]
    fallers: list[Recommended]

    @classmethod
    def of(
        cls, since: str, extents: tuple[Extent, Extent], before: ListsProfile | None, now: ListsProfile | None
    ) -> Self:
        moved = sorted(_beside(now, before), key=_rise) if now and before else []
        risers = [item for item in moved[::-1][:_MOVERS] if _rise(item) > 0]
        return cls(
            since, *extents, Churn.of(now, before), risers, [item for item in moved[:_MOVERS] if _rise(item) < 0]
        )


def _beside(now: ListsProfile, before: ListsProfile) -> list[Recommended]:
    """Today's top in its order, and then what has left it. An item outside a top counts as in no list."""
    earlier, today = ({item.item_id: item for item in profile.top} for profile in (before, now))

    def share(top: dict[str, Recommended], item_id: str) -> float:
        return top[item_id].share if item_id in top else 0.0

    items = [*now.top, *(item for item in before.top if item.item_id not in today)]
    return [Recommended(i.item_id, i.title, share(today, i.item_id), share(earlier, i.item_id)) for i in items]


def _rise(item: Recommended) -> float:
    return item.share - (item.share_before or 0)
