"""A data set with the parts that have been trained on it. A part is trained when it is first needed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from recsys_spark.config.settings import Settings
from recsys_spark.engine.base import Channel, Letter, keep
from recsys_spark.engine.cells import Cell
from recsys_spark.engine.sweeps import Fit, Objective, alternate
from recsys_spark.ingest.dataset import Dataset
from recsys_spark.models.part import Part
from recsys_spark.models.scoring import FactorScorer
from recsys_spark.progress import Stages


class Trainer(NamedTuple):
    stage: str
    train: Callable[["Model"], Part]


@dataclass
class Model:
    data: Dataset
    settings: Settings
    trainers: Mapping[str, Trainer]
    stages: Stages = field(default_factory=Stages)
    parts: dict[str, Part] = field(default_factory=dict)

    def part(self, name: str) -> Part:
        if name not in self.parts:
            stage, train = self.trainers[name]
            with self.stages(stage):
                self.parts[name] = train(self)
        return self.parts[name]

    def chosen(self, key: str) -> Any:
        """A setting's value; where that is "auto", what validation chose."""
        section, name = key.split(".")
        value = getattr(getattr(self.settings, section), name)
        return self.part("validation").facts[key] if value == "auto" else value

    @property
    def main_part(self) -> str:
        """The part behind `predictions`, `user_factors` and `item_factors`."""
        return "interest" if self.data.facts.implicit else "rating"

    def factor_scorer(self, name: str, source: str) -> FactorScorer:
        part = self.part(name)
        assert part.users is not None
        return FactorScorer(
            source, name, {name: part.users}, part.items["mean"], part.items["factors"], name != "interest"
        )

    def alternate(self, objective: Objective, items: Cell, sweeps: int, **known: Any) -> Fit:
        limits: dict[str, Any] = {"sweeps": sweeps, "tolerance": self.settings.model.tolerance}
        return alternate(
            self.data.layout, objective, items, on_sweep=partial(self.stages.sweep, sweeps), **limits, **known
        )

    def without_bias(self, state: Channel) -> Channel:
        """Users' vectors in the published form, for a model that has no biases."""
        users = self.data.engine.run(_with_zero_bias, state=state).kept("users")
        self.data.engine.release(state)
        return users


def _with_zero_bias(block: int, state: Cell) -> Iterator[Letter]:
    yield keep("users", {"bias": np.zeros(len(state["factors"]), np.float32), **state})
