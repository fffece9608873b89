"""A data set with the parts that have been trained on it. A part is trained when it is first needed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from recsys_spark.config.settings import Settings
from recsys_spark.engine import cells
from recsys_spark.engine.base import Channel, Letter, keep
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.sweeps import Fit, Objective, alternate, solve_users
from recsys_spark.engine.workers import one_blas_thread
from recsys_spark.ingest import ids
from recsys_spark.ingest.dataset import Dataset
from recsys_spark.kernels.arrays import with_data
from recsys_spark.models.part import Part
from recsys_spark.models.scoring import Scorer
from recsys_spark.progress import Stages, log

FOLD_IN_STEPS = 60  # enough to converge

# From some users' ratings, and their arrays in the parts solved before, to their arrays in one part.
UserSolver = Callable[[csr_matrix, dict[str, Cell]], Cell]


class Trainer(NamedTuple):
    stage: str
    train: Callable[["Model"], Part]
    settings: tuple[str, ...] = ()  # a saved part is trained again when these change
    fold_in: Callable[["Model"], UserSolver] | None = None


class Earlier(NamedTuple):
    """A model to start from. Its item arrays are by this model's item numbers, and mean nothing where `new`."""

    parts: dict[str, Part]
    new: np.ndarray

    def over(self, cold: np.ndarray, warm: np.ndarray) -> np.ndarray:
        return np.where(self.new[:, None], cold, warm)


@dataclass
class Model:
    data: Dataset
    settings: Settings
    trainers: Mapping[str, Trainer]
    methods: Mapping[str, Callable[["Model"], Scorer]]
    stages: Stages = field(default_factory=Stages)
    parts: dict[str, Part] = field(default_factory=dict)
    earlier: "Earlier | None" = None
    _scorers: dict[str, Scorer] = field(default_factory=dict, init=False)

    def part(self, name: str) -> Part:
        if name not in self.parts or self.parts[name].facts.get("settings", {}) != self._settings_of(name):
            with self.stages(self.trainers[name].stage), one_blas_thread():
                self.put(name, self.trainers[name].train(self))
        return self.parts[name]

    def put(self, name: str, part: Part) -> None:
        given = self._settings_of(name)
        self.parts[name] = replace(part, facts=part.facts | {"settings": given}) if given else part

    def _settings_of(self, name: str) -> dict[str, Any]:
        keys = self.trainers[name].settings
        return {key: reduce(dict.__getitem__, key.split("."), self.settings.as_dict()) for key in keys}

    def start_from(self, item_ids: pa.Array, parts: dict[str, Part], settings: Settings) -> None:
        """Warm-start training from another model's item arrays. Users follow from those in the first half-sweep."""
        place, mine = ids.numbers_in(self.data.catalog.ids, item_ids), self.settings.model
        same_kind = (settings.model.regularization == "auto", settings.model.solver) == (
            mine.regularization == "auto",
            mine.solver,
        )
        if settings.model.rank != mine.rank or not same_kind or ("rating" in parts) == self.data.facts.implicit:
            log.warning("The warm-start model is of another rank or kind, so training starts cold")
        elif np.mean(place[self.data.catalog.counts > 0] == ids.UNKNOWN) > 0.5:
            log.warning("Most items are new to the warm-start model, so training starts cold")
        else:
            aligned = {name: replace(part, items=cells.take(part.items, place)) for name, part in parts.items()}
            self.earlier = Earlier(aligned, place == ids.UNKNOWN)

    def users_of(self, name: str) -> dict[str, Channel]:
        """A part's user arrays, as an input of a step."""
        users = self.part(name).users
        assert users is not None
        return {name: users}

    def scorer(self, method: str | None = None) -> Scorer:
        """By default that of `recommend.method`. Trains whatever the method needs and the model lacks."""
        method = method or self.settings.recommend.method
        if method not in self._scorers:
            self._scorers[method] = self.methods[method](self)
        return self._scorers[method]

    def chosen(self, key: str) -> Any:
        """A setting's value; where that is "auto", what validation chose."""
        value = reduce(getattr, key.split("."), self.settings)
        return self.part("validation").facts[key] if str(value) == "auto" else value

    @property
    def main_part(self) -> str:
        """The part behind `predictions`, `user_factors` and `item_factors`."""
        return main_part(self.data.facts.implicit)

    def alternate(self, objective: Objective, items: Cell, sweeps: int, **known: Any) -> Fit:
        limits: dict[str, Any] = {"sweeps": sweeps, "tolerance": self.settings.model.tolerance}
        return alternate(
            self.data.layout, objective, items, on_sweep=partial(self.stages.sweep, sweeps), **limits, **known
        )

    def without_bias(self, state: Channel, shared: np.ndarray | None = None) -> Channel:
        """Users' vectors in the published form, for a model that has no biases. Users with no `shared` item get 0."""
        history = None if shared is None else self.data.history
        users = self.data.engine.run(partial(_keep_without_bias, shared), state=state, history=history).kept("users")
        self.data.engine.release(state)
        return users


def main_part(implicit: bool) -> str:
    return "interest" if implicit else "rating"


def _with_zero_bias(state: Cell) -> Cell:
    return {"bias": np.zeros(len(state["factors"]), np.float32), **state}


def solve_unbiased(objective: Objective, factors: np.ndarray, ratings: csr_matrix, _: dict[str, Cell]) -> Cell:
    return _with_zero_bias(solve_users(objective, ratings, {"factors": factors}))


def _keep_without_bias(
    shared: np.ndarray | None, block: int, state: Cell, history: Cell | None = None
) -> Iterator[Letter]:
    if history and shared is not None:
        linked = with_data(history["ratings"], np.ones(history["ratings"].nnz, bool)) @ shared
        state = state | {"factors": state["factors"] * linked[:, None]}
    yield keep("users", _with_zero_bias(state))
