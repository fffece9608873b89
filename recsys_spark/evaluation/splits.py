"""Holding ratings out. Rows are divided before anything is merged, counted or learned."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from recsys_spark.config.settings import Settings
from recsys_spark.engine import cells
from recsys_spark.engine.base import Channel, Engine, Letter, Source, report
from recsys_spark.engine.cells import Cell
from recsys_spark.errors import InputError
from recsys_spark.ingest import ids, intake, requests
from recsys_spark.ingest.clock import Clock
from recsys_spark.ingest.dataset import Dataset, assemble
from recsys_spark.ingest.history import is_rated
from recsys_spark.ingest.intake import Divide, Screened
from recsys_spark.ingest.items import ItemTable
from recsys_spark.ingest.scale import Reading
from recsys_spark.kernels.hashing import hash_text, pair_draws

_SAMPLED_TIMES = 200_000


@dataclass(frozen=True)
class Split:
    name: str
    train: Dataset
    test: Channel  # histories that have their own item lists

    def share_of_new_users(self) -> float:
        users, known = requests.known_users(self.train, self.test)
        return (users - known) / max(users, 1)


def split(engine: Engine, ratings: Source, test: Source | None, items: ItemTable | None, settings: Settings) -> Split:
    screened = intake.screen(engine, ratings, settings)
    name, divide = ("given", None) if test is not None else _divider(screened, settings)
    cleaned, account = intake.clean(screened, settings, divide)
    if not sum(block["ratings"] for block in cleaned.reports()):
        raise InputError(f"The {name} split leaves no ratings to train on. Lower evaluate.test_share.")
    train = assemble(cleaned, screened, account, items, settings)
    if test is None:
        return Split(name, train, cleaned.kept("held_out"))
    other = intake.screen(engine, test, settings, train.facts.reading(settings))
    tested = intake.clean(other, settings)[0]
    train.facts.matching(tested, other, "the test ratings")
    return Split(name, train, tested.kept("history"))


def _divider(screened: Screened, settings: Settings) -> tuple[str, Divide]:
    name, share, seed = settings.evaluate.split, settings.evaluate.test_share, settings.seed
    if name != "random":
        task = partial(_sample_times, _SAMPLED_TIMES / screened.rows, seed, screened.reading, screened.clock)
        step = screened.step.engine.run(task, pieces=screened.step.mail("pieces"))
        times = np.sort(cells.concat(list(step.reports()))["times"])
        if len(times) and times[0] < times[-1]:
            if name == "last":
                return name, partial(_last_of_each_user, seed)
            # Rows of one moment stay together, and each side gets some.
            cut = min(times[int((1 - share) * (len(times) - 1))], times[times < times[-1]][-1])
            return "time", partial(_after, cut)
        if name != "auto":
            raise InputError(
                f"evaluate.split = '{name}' needs differing timestamps. Set columns.timestamp, or use 'random'."
            )
    return "random", partial(_at_random, share, seed)


def _draws(piece: Cell, seed: int) -> np.ndarray:
    return pair_draws(hash_text(piece["user_id"])[piece["user"]], hash_text(piece["item_id"])[piece["item"]], seed)


def _sample_times(
    share: float, seed: int, reading: Reading, clock: Clock, block: int, pieces: list[Cell]
) -> Iterator[Letter]:
    sampled = [np.empty(0)]
    for piece in (piece for piece in pieces if "time" in piece):
        drawn = _draws(piece, seed) < share
        if "value" in piece:
            drawn &= ~reading.only_seen(piece["value"])
        sampled.append(clock.seconds(piece)[drawn])
    times = np.concatenate(sampled)
    yield report(times=times[np.isfinite(times)])


def _at_random(share: float, seed: int, pieces: list[Cell]) -> list[np.ndarray]:
    return [_draws(piece, seed) < share for piece in pieces]


def _after(cut: float, pieces: list[Cell]) -> list[np.ndarray]:
    return [piece["time"] > cut for piece in pieces]


def _last_of_each_user(seed: int, pieces: list[Cell]) -> list[np.ndarray]:
    """The last rated item of each user who has rated another."""
    if not pieces:
        return []
    (user_ids, user), (_, item) = ids.unite_pieces(pieces, "user"), ids.unite_pieces(pieces, "item")
    time = np.nan_to_num(np.concatenate([piece["time"] for piece in pieces]), nan=-np.inf)
    order = np.lexsort((np.concatenate([_draws(piece, seed) for piece in pieces]), time, user))
    rated = np.concatenate([is_rated(piece) for piece in pieces])
    order = order[rated[order]]
    last = order[np.diff(user[order], append=-1) != 0]
    last_item = np.full(len(user_ids), ids.UNKNOWN, item.dtype)
    last_item[user[last]] = item[last]
    held = item == last_item[user]
    held &= np.bincount(user[rated & ~held], minlength=len(user_ids))[user] > 0
    return np.split(held, np.cumsum([len(piece["user"]) for piece in pieces])[:-1])
