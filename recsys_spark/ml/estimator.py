"""`ALS`: MLlib's parameters, as settings of our own training."""

from typing import Any

from pyspark.ml import Estimator
from pyspark.ml import recommendation as mllib
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as sf

from recsys_spark.api import Recommender
from recsys_spark.errors import InputError
from recsys_spark.ml.columns import as_key, column_of
from recsys_spark.ml.factors import PLACES_FOR_BIASES
from recsys_spark.ml.model import ALSModel, storage_level

_ANY_RATING = [-1e12, 1e12]  # as in MLlib, no value is taken for a stray or a marker


class ALS(Estimator[ALSModel], mllib._ALSParams, DefaultParamsReadable, DefaultParamsWritable):
    """Takes the parameters of `pyspark.ml.recommendation.ALS`. Without `regParam`, the model tunes itself."""

    def __init__(self, **parameters: Any) -> None:
        super().__init__()
        self.setParams(**parameters)

    def setParams(self, **parameters: Any) -> "ALS":
        if unknown := [name for name in parameters if not self.hasParam(name)]:
            raise TypeError(f"ALS has no parameter {unknown[0]!r}. It has: {', '.join(p.name for p in self.params)}.")
        return self._set(**{name: value for name, value in parameters.items() if value is not None})

    # MLlib's setters touch no Java, so they serve as they are.
    setAlpha = mllib.ALS.setAlpha
    setBlockSize = mllib.ALS.setBlockSize
    setCheckpointInterval = mllib.ALS.setCheckpointInterval
    setColdStartStrategy = mllib.ALS.setColdStartStrategy
    setFinalStorageLevel = mllib.ALS.setFinalStorageLevel
    setImplicitPrefs = mllib.ALS.setImplicitPrefs
    setIntermediateStorageLevel = mllib.ALS.setIntermediateStorageLevel
    setItemCol = mllib.ALS.setItemCol
    setMaxIter = mllib.ALS.setMaxIter
    setNonnegative = mllib.ALS.setNonnegative
    setNumBlocks = mllib.ALS.setNumBlocks
    setNumItemBlocks = mllib.ALS.setNumItemBlocks
    setNumUserBlocks = mllib.ALS.setNumUserBlocks
    setPredictionCol = mllib.ALS.setPredictionCol
    setRank = mllib.ALS.setRank
    setRatingCol = mllib.ALS.setRatingCol
    setRegParam = mllib.ALS.setRegParam
    setSeed = mllib.ALS.setSeed
    setUserCol = mllib.ALS.setUserCol

    @classmethod
    def load(cls, path: str) -> "ALS":
        if not isinstance(loaded := super().load(path), cls):
            raise InputError(f"{path} holds no ALS. Open a fitted model with ALSModel.load.")
        return loaded

    def _fit(self, dataset: DataFrame) -> ALSModel:
        self._refuse_what_cannot_be_honoured()
        (user, user_type), (item, item_type) = (
            column_of(dataset, self.getOrDefault(name), name) for name in ("userCol", "itemCol")
        )
        rating = column_of(dataset, self.getRatingCol(), "ratingCol")[0] if self.getRatingCol() else sf.lit(1.0)
        ratings = dataset.select(
            as_key(user, user_type).alias("user_id"), as_key(item, item_type).alias("item_id"), rating.alias("rating")
        )
        item_blocks = self.getNumItemBlocks() if self.isSet("numItemBlocks") else None
        model = ALSModel()._resetUid(self.uid)
        model.hold(Recommender(self._settings()).fit(ratings), user_type, item_type, item_blocks)
        if self.isSet("finalStorageLevel"):
            model.persist_factors(self.getFinalStorageLevel())
        return self._copyValues(model)

    def _settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {
            "recommend.method": "collaborative",
            "neighbors.vectors": "rating",  # so that nothing is trained but the one model
            "model.tolerance": 0,
            "seed": self.getSeed() % 2**32 if self.isSet("seed") else 0,
        }
        if self.isSet("numUserBlocks"):
            settings["engine.blocks"] = self.getNumUserBlocks()
        if self.isSet("intermediateStorageLevel"):
            settings["engine.storage_level"] = self.getOrDefault("intermediateStorageLevel").replace("_SER", "")
        return settings | (self._for_clicks() if self.getImplicitPrefs() else self._for_ratings())

    def _for_ratings(self) -> dict[str, Any]:
        settings = {"feedback": "explicit", "rating_scale": _ANY_RATING, "model.sweeps": self.getMaxIter()}
        if self.isSet("regParam") or self.getRank() <= PLACES_FOR_BIASES:
            fixed = {"model.regularization": self.getRegParam(), "model.like_mllib": True}
            return settings | fixed | {"model.rank": self.getRank()}
        return settings | {"model.rank": self.getRank() - PLACES_FOR_BIASES}

    def _for_clicks(self) -> dict[str, Any]:
        settings = {"feedback": "implicit", "model.rank": self.getRank(), "interest.sweeps": self.getMaxIter()}
        if self.isSet("regParam"):
            settings |= {"interest.regularization": self.getRegParam(), "interest.per_rating": True}
        if self.isSet("regParam") or self.isSet("alpha"):
            settings |= {"interest.confidence": self.getAlpha(), "interest.linear": True}
        return settings

    def _refuse_what_cannot_be_honoured(self) -> None:
        if self.getNonnegative():
            raise InputError("nonnegative=True is not supported: the factors cannot be constrained. Leave it False.")
        positive = ["rank", "maxIter", "regParam", "numUserBlocks", "numItemBlocks", "blockSize"]
        for name in positive + ["alpha"] * self.getImplicitPrefs():
            if not (value := self.getOrDefault(name)) > 0:
                raise InputError(f"{name}={value} is not supported. Give a number above 0, or leave it unset.")
        if self.getCheckpointInterval() < 1 and self.getCheckpointInterval() != -1:
            raise InputError(f"checkpointInterval={self.getCheckpointInterval()}: should be -1, or at least 1.")
        storage_level(self.getFinalStorageLevel())
        self._copyValues(ALSModel()).drops_unknown()
