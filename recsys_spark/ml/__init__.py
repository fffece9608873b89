"""A drop-in for `pyspark.ml.recommendation`. docs/mllib.md lists every difference."""

from recsys_spark.ml.estimator import ALS
from recsys_spark.ml.model import ALSModel

__all__ = ["ALS", "ALSModel"]
