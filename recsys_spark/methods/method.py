"""What a method declares. Each file that is named after one ends in `METHOD = Method(...)`."""

from collections.abc import Callable
from dataclasses import dataclass

from recsys_spark.components.model import FittedModel, Needs
from recsys_spark.methods.scoring import Scorer


@dataclass(frozen=True)
class Method:
    scorer: Callable[[FittedModel], Scorer]  # starts no work: the model has all that `needs` names
    needs: Callable[[FittedModel], Needs] = lambda model: ()
    suits: Callable[[FittedModel], bool] = lambda model: True  # whether `evaluate` tries it; the model has its features
    predicts: bool = False  # whether it may make the predictions, in place of the main model
