"""A data set with the parts that have been trained on it. A part is trained when it is first needed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from recsys_spark.config.settings import Settings
from recsys_spark.engine.base import Channel, Letter, keep
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.sweeps import Fit, Objective, alternate
from recsys_spark.ingest.dataset import Dataset
from recsys_spark.models.part import Part
from recsys_spark.models.scoring import Scorer
from recsys_spark.progress import Stages


class Trainer(NamedTuple):
    stage: str
    train: Callable[["Model"], Part]
    settings: tuple[str, ...] = ()  # a saved part is trained again when these change


@dataclass
class Model:
    data: Dataset
    settings: Settings
    trainers: Mapping[str, Trainer]
    methods: Mapping[str, Callable[["Model"], Scorer]]
    stages: Stages = field(default_factory=Stages)
    parts: dict[str, Part] = field(default_factory=dict)
    _scorers: dict[str, Scorer] = field(default_factory=dict, init=False)

    def part(self, name: str) -> Part:
        if name not in self.parts or self.parts[name].facts.get("settings", {}) != self._settings_of(name):
            with self.stages(self.trainers[name].stage):
                self.put(name, self.trainers[name].train(self))
        return self.parts[name]

    def put(self, name: str, part: Part) -> None:
        given = self._settings_of(name)
        self.parts[name] = replace(part, facts=part.facts | {"settings": given}) if given else part

    def _settings_of(self, name: str) -> dict[str, Any]:
        keys = self.trainers[name].settings
        return {key: reduce(dict.__getitem__, key.split("."), self.settings.as_dict()) for key in keys}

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
        return "interest" if self.data.facts.implicit else "rating"

    def alternate(self, objective: Objective, items: Cell, sweeps: int, **known: Any) -> Fit:
        limits: dict[str, Any] = {"sweeps": sweeps, "tolerance": self.settings.model.tolerance}
        return alternate(
            self.data.layout, objective, items, on_sweep=partial(self.stages.sweep, sweeps), **limits, **known
        )

    def without_bias(self, state: Channel) -> Channel:
        """Users' vectors in the published form, for a model that has no biases."""
        users = self.data.engine.run(_keep_without_bias, state=state).kept("users")
        self.data.engine.release(state)
        return users


def with_zero_bias(state: Cell) -> Cell:
    return {"bias": np.zeros(len(state["factors"]), np.float32), **state}


def _keep_without_bias(block: int, state: Cell) -> Iterator[Letter]:
    yield keep("users", with_zero_bias(state))
