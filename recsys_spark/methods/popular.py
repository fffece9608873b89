"""Popular, well-liked items, however long ago they were picked."""

from recsys_spark.components.liking import popular_ever
from recsys_spark.methods.method import Method
from recsys_spark.methods.scorers import SameForAll

METHOD = Method(lambda model: SameForAll("popular", popular_ever(model.data)))
