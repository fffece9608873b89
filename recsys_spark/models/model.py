"""A data set with the parts that have been trained on it. A part is trained when it is first needed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from recsys_spark.config.settings import Settings
from recsys_spark.ingest.dataset import Dataset
from recsys_spark.models.part import Part
from recsys_spark.models.scoring import FactorScorer
from recsys_spark.progress import Stages


@dataclass
class Model:
    data: Dataset
    settings: Settings
    trainers: Mapping[str, Callable[["Model"], Part]]
    stages: Stages = field(default_factory=Stages)
    parts: dict[str, Part] = field(default_factory=dict)

    def part(self, name: str) -> Part:
        if name not in self.parts:
            with self.stages(f"training the {name.replace('_', ' ')} model"):
                self.parts[name] = self.trainers[name](self)
        return self.parts[name]

    @property
    def main_part(self) -> str:
        """The part behind `predictions`, `user_factors` and `item_factors`."""
        return "interest" if self.data.facts.implicit else "rating"

    def factor_scorer(self, name: str, source: str) -> FactorScorer:
        part = self.part(name)
        assert part.users is not None
        return FactorScorer(source, name, {name: part.users}, part.items["mean"], part.items["factors"])
