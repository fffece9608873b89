"""A fitted model, and the components that it is made of."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import reduce
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from recsys_spark.blocks.base import Blocks
from recsys_spark.components.checkpoints import Checkpoints
from recsys_spark.config.settings import Settings
from recsys_spark.data.dataset import Dataset
from recsys_spark.data.history import UserBlock, UserFactors
from recsys_spark.kernels.threads import one_blas_thread
from recsys_spark.progress import Stages

C = TypeVar("C", bound="Component")

# What must be trained first. A generator may look at each component once it has yielded it.
Needs: TypeAlias = Iterable["type[Component]"]
UserSolver: TypeAlias = Callable[[UserBlock], UserFactors]


@dataclass(frozen=True)
class Stored:
    """A component as the stored model has it."""

    items: dict[str, Any]  # arrays with a row for each item number
    facts: dict[str, Any]  # JSON


class Component(ABC):
    """One thing that is trained. A subclass is a frozen dataclass of what it has learned."""

    name: ClassVar[str]  # in the stored model and the manifest
    stage: ClassVar[str]  # in the log
    settings: ClassVar[tuple[str, ...]] = ()  # it is trained again when one of these changes
    is_stored: ClassVar[bool] = True
    item_by_item: ClassVar[tuple[str, ...]] = ()  # its arrays whose columns are items too
    kinds: ClassVar[list[type["Component"]]] = []  # all that have been defined

    def __init_subclass__(cls) -> None:
        Component.kinds.append(cls)

    @classmethod
    def needs(cls, model: "FittedModel") -> Needs:
        return ()

    @classmethod
    @abstractmethod
    def fit(cls, model: "FittedModel", training: "Training") -> "FittedModel":
        """The model with this component too. It already has all that this one needs."""

    def no_users(self, model: "FittedModel") -> Any:
        """What it keeps in each user block, for no users; None if it keeps nothing there."""
        return None

    def user_solver(self, model: "FittedModel") -> UserSolver | None:
        """For fold-in. Without one, a component that has user arrays is dropped, and trained again when needed."""
        return None

    def stored(self) -> Stored:
        values = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        items = {name: value for name, value in values.items() if isinstance(value, np.ndarray | sparse.csr_matrix)}
        return Stored(items, {name: value for name, value in values.items() if name not in items})

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        return cls(**stored.items, **stored.facts)

    def of_items(self, items: np.ndarray) -> Self:
        """With these rows of its item arrays."""
        stored = self.stored()
        return self.from_stored(Stored({name: rows[items] for name, rows in stored.items.items()}, stored.facts))

    @classmethod
    def resumed_or(cls, learn: Callable[["FittedModel"], Self], model: "FittedModel", training: "Training") -> Self:
        """For one without item arrays: from the checkpoint of an earlier attempt, or learned now and saved."""
        if saved := training.checkpoints.load(cls.name, model.settings):
            training.checkpoints.resumed_steps += 1
            return cls.from_stored(Stored({}, json.loads(str(saved[0]))))
        component = learn(model)
        training.checkpoints.save(cls.name, model.settings, [json.dumps(component.stored().facts)])
        return component


@dataclass(frozen=True)
class WarmStart:
    """An earlier model's components. Their arrays are by today's item numbers, and mean nothing for `new` items."""

    components: Mapping[str, Component]
    new: np.ndarray

    def get(self, kind: type[C]) -> C | None:
        component = self.components.get(kind.name)
        return component if isinstance(component, kind) else None

    def over(self, cold: np.ndarray, warm: np.ndarray) -> np.ndarray:
        return np.where(self.new[:, None], cold, warm)


@dataclass(frozen=True)
class Training:
    """The circumstances of a fit, which are no part of its result."""

    stages: Stages = field(default_factory=Stages)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    warm_start: WarmStart | None = None

    @classmethod
    def quiet(cls) -> Self:
        """For trials, which neither log nor leave checkpoints."""
        return cls(Stages(quiet=True))


@dataclass(frozen=True)
class FittedModel:
    """Immutable: training, other settings and a fold-in each give a new one."""

    data: Dataset
    users: Blocks[UserBlock]
    settings: Settings
    components: Mapping[str, Component] = field(default_factory=dict)
    trained_with: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # each component's own settings

    def __getitem__(self, kind: type[C]) -> C:
        component = self.components[kind.name]
        assert isinstance(component, kind)
        return component

    def has(self, kind: type[Component]) -> bool:
        return kind.name in self.components and self.trained_with.get(kind.name, {}) == self._settings_of(kind)

    def with_component(self, component: Component, users: Blocks[UserBlock] | None = None) -> "FittedModel":
        return replace(
            self,
            users=users or self.users,
            components={**self.components, component.name: component},
            trained_with={**self.trained_with, component.name: self._settings_of(type(component))},
        )

    def trained(self, needs: Callable[["FittedModel"], Needs], training: Training) -> "FittedModel":
        """This model, with whatever it lacks of `needs` and of their own needs."""
        model = self
        # Asked again after each one, since what is needed may depend on what was learned.
        while missing := next((kind for kind in needs(model) if not model.has(kind)), None):
            model = model.trained(missing.needs, training)
            with training.stages(missing.stage), one_blas_thread():
                model = missing.fit(model, training)
        return model

    def _settings_of(self, kind: type[Component]) -> dict[str, Any]:
        sections = self.settings.as_dict() if kind.settings else {}
        return {key: reduce(dict.__getitem__, key.split("."), sections) for key in kind.settings}
