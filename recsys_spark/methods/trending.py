"""What is popular now. Without times, it is the same as `popular`."""

from recsys_spark.components.liking import popular_now
from recsys_spark.components.trends import Trends
from recsys_spark.methods.method import Method
from recsys_spark.methods.scorers import SameForAll

METHOD = Method(
    scorer=lambda model: SameForAll("trending", popular_now(model)),
    needs=lambda model: [Trends] * model.data.stats.timed,
)
