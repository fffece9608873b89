"""The classic fallback: what is predicted for a user with θ = 0."""

from recsys_spark.components.rating import main_component, main_of
from recsys_spark.methods.method import Method
from recsys_spark.methods.scorers import SameForAll

METHOD = Method(
    scorer=lambda model: SameForAll("item_mean", main_of(model).mean),
    needs=lambda model: [main_component(model.data.stats.implicit)],
)
