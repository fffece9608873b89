"""Lists for one user at a time, from a stored model, without Spark."""

from recsys_spark.serving.online import OnlineModel

__all__ = ["OnlineModel"]
