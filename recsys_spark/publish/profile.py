"""A few kilobytes that say what a run was made from and what it made. The gates compare these."""

import hashlib
import json
from dataclasses import dataclass
from functools import partial

import numpy as np

from recsys_spark.components.model import FittedModel
from recsys_spark.data.history import UserBlock
from recsys_spark.kernels.arrays import row_of_entry
from recsys_spark.kernels.hashing import hash_text, mix
from recsys_spark.lists.figures import ListFigures, PairFigures
from recsys_spark.publish.manifest import HeldOutFigures, Manifest
from recsys_spark.publish.sketch import Sketch, smallest_places

_TRAINING_COMMANDS = ("run", "train")
_TOP_ITEMS = 200


@dataclass(frozen=True)
class RatingsProfile:
    user_ids: str  # "integers" or "text"
    item_ids: str
    mean: float
    deviation: float
    top_item_share: float  # of all ratings
    described_items: int  # rated items that are in the item table
    users: Sketch
    items: Sketch
    pairs: Sketch
    item_means: dict[str, float]  # of the most rated items, by a hash of the id
    late_time: float | None  # nine tenths of the rows are no later; None without differing times
    last_time: float | None


@dataclass(frozen=True)
class Profile:
    feedback: str
    sizes: dict[str, int]  # ratings, users and items; only of a run that trained
    list_settings: str  # a digest
    given_users: bool
    lists: ListFigures | None
    pairs: PairFigures | None
    held_out: HeldOutFigures | None
    ratings: RatingsProfile | None  # runs of format 1, and those from a saved model, have none

    @classmethod
    def of(cls, manifest: Manifest, ratings: RatingsProfile | None) -> "Profile":
        data, settings = manifest.data, manifest.settings
        sizes = {"ratings": data.ratings, "users": data.users, "rated items": data.items}
        shaping = json.dumps([settings.get(section) for section in ("recommend", "hybrid", "rules")], sort_keys=True)
        return cls(
            feedback=data.feedback,
            sizes=sizes if manifest.command in _TRAINING_COMMANDS else {},
            list_settings=hashlib.sha256(shaping.encode()).hexdigest()[:12],
            given_users="users" in manifest.inputs,
            lists=manifest.lists,
            pairs=manifest.pairs,
            held_out=manifest.held_out,
            ratings=ratings,
        )


def profile_ratings(model: FittedModel) -> RatingsProfile:
    stats, catalog = model.data.stats, model.data.catalog
    item_hashes = hash_text(catalog.ids)
    users, pairs, times = map(
        np.concatenate, zip(*model.users.map(partial(_sample, item_hashes)).collect(), strict=True)
    )
    times = times[smallest_places(pairs)]
    times = times[np.isfinite(times)]
    timed = len(times) > 0 and times.min() < times.max()
    top = catalog.most_rated(_TOP_ITEMS)
    user_ids, item_ids = (
        "text" if kind.name == "string" else "integers" for kind in (stats.user_kind, stats.item_kind)
    )
    return RatingsProfile(
        user_ids=user_ids,
        item_ids=item_ids,
        mean=stats.mean,
        deviation=stats.deviation,
        top_item_share=float(catalog.counts.max() / stats.ratings),
        described_items=0 if catalog.listed is None else int(np.count_nonzero(catalog.counts[catalog.listed])),
        users=Sketch.of(users),
        items=Sketch.of(item_hashes[catalog.counts > 0]),
        pairs=Sketch.of(pairs),
        item_means={f"{item_hashes[item]:016x}"[:10]: float(f"{catalog.means[item]:.4g}") for item in top},
        late_time=float(np.quantile(times, 0.9)) if timed else None,
        last_time=float(times.max()) if timed else None,
    )


def _sample(item_hashes: np.ndarray, block: UserBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The smallest hashes of the block's users and of its pairs, and the times of those pairs."""
    history, users = block.history, hash_text(block.history.user_ids)
    pairs = mix(users[row_of_entry(history.ratings)] ^ mix(item_hashes)[history.ratings.indices])
    chosen = smallest_places(pairs)
    return users[smallest_places(users)], pairs[chosen], history.entry_times[chosen]
