"""`ALSModel`: MLlib's methods and schemas, on a model of our own."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pyspark import StorageLevel
from pyspark.ml import Model
from pyspark.ml import recommendation as mllib
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf
from pyspark.sql import types as st

from recsys_spark.api import RecommenderModel
from recsys_spark.blocks.caching import Cached
from recsys_spark.blocks.table import Table
from recsys_spark.data import ids
from recsys_spark.errors import InputError, explained
from recsys_spark.io.collecting import collect_table
from recsys_spark.ml import factors
from recsys_spark.ml.columns import as_key, column_of, from_key, same_id

_BROADCAST_BYTES = 32 << 20
_USER, _ITEM, _ORDER = "_recsys_user", "_recsys_item", "_recsys_order"


@dataclass(frozen=True)
class _Trained:
    model: RecommenderModel
    user_type: st.DataType
    item_type: st.DataType
    item_blocks: int | None
    cached: dict[str, Cached] = field(default_factory=dict)  # the factor tables, on request


def storage_level(name: str) -> StorageLevel:
    if not isinstance(level := getattr(StorageLevel, name.replace("_SER", ""), None), StorageLevel):
        raise InputError(f"{name!r} is no storage level. Give one such as 'MEMORY_AND_DISK'.")
    return level


class ALSModel(Model, mllib._ALSModelParams, MLReadable["ALSModel"], MLWritable):
    """What `ALS.fit` returns. It has the methods of `pyspark.ml.recommendation.ALSModel`."""

    _trained: _Trained

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(userCol="user", itemCol="item", coldStartStrategy="nan")

    setBlockSize = mllib.ALSModel.setBlockSize
    setColdStartStrategy = mllib.ALSModel.setColdStartStrategy
    setItemCol = mllib.ALSModel.setItemCol
    setPredictionCol = mllib.ALSModel.setPredictionCol
    setUserCol = mllib.ALSModel.setUserCol

    def hold(self, model: RecommenderModel, user: st.DataType, item: st.DataType, item_blocks: int | None) -> None:
        self._trained = _Trained(model, user, item, item_blocks)

    def persist_factors(self, level: str) -> None:
        for name in ("userFactors", "itemFactors"):
            self._trained.cached[name] = Cached(getattr(self, name), storage_level(level))

    def drops_unknown(self) -> bool:
        if (strategy := self.getColdStartStrategy().lower()) not in ("nan", "drop"):
            raise InputError(f"coldStartStrategy={strategy!r}: should be 'nan' or 'drop'.")
        return strategy == "drop"

    @property
    def rank(self) -> int:
        return int(factors.Factors.of(self._trained.model.fitted).of_items.shape[1])

    @property
    def userFactors(self) -> DataFrame:
        """id, features."""
        if cached := self._trained.cached.get("userFactors"):
            return cached.frame
        return self._vectors(
            factors.user_table(self._trained.model.fitted, self.getBlockSize()), self._trained.user_type
        )

    @property
    def itemFactors(self) -> DataFrame:
        """id, features."""
        trained = self._trained
        if cached := trained.cached.get("itemFactors"):
            return cached.frame
        frame = self._vectors(factors.item_table(trained.model.fitted), trained.item_type)
        return frame.repartition(trained.item_blocks) if trained.item_blocks else frame

    def recommendForAllUsers(self, numItems: int) -> DataFrame:
        return self._for_users(None, numItems)

    @explained()
    def recommendForUserSubset(self, dataset: DataFrame, numItems: int) -> DataFrame:
        users = self._known(dataset, "userCol", self.userFactors, self._trained.user_type)
        return self._for_users(users.toDF("user_id"), numItems)

    def recommendForAllItems(self, numUsers: int) -> DataFrame:
        return self._for_items(np.arange(len(self._trained.model.fitted.data.catalog)), numUsers)

    @explained()
    def recommendForItemSubset(self, dataset: DataFrame, numUsers: int) -> DataFrame:
        items = collect_table(self._known(dataset, "itemCol", self.itemFactors, self._trained.item_type))
        return self._for_items(
            ids.numbers_in(ids.as_text(items[0]), self._trained.model.fitted.data.catalog.ids), numUsers
        )

    def _transform(self, dataset: DataFrame) -> DataFrame:
        name, trained = self.getPredictionCol(), self._trained
        column_of(dataset, self.getUserCol(), "userCol")
        if name.lower() in map(str.lower, dataset.columns):
            raise InputError(f"Column {name!r} already exists. Drop it, or set predictionCol to another name.")
        data = trained.model.fitted.data
        # Only a broadcast join leaves the rows in their order, on which MLflow's pyfunc relies.
        is_small = 4 * self.rank * max(data.stats.users, len(data.catalog)) <= _BROADCAST_BYTES
        is_sorted_back = not is_small and not dataset.isStreaming
        rows = dataset.withColumn(_ORDER, sf.monotonically_increasing_id()) if is_sorted_back else dataset
        for parameter, side, vectors, kind in (
            ("userCol", _USER, self.userFactors, trained.user_type),
            ("itemCol", _ITEM, self.itemFactors, trained.item_type),
        ):
            vectors = vectors.toDF(f"{side}_id", side)
            matches = same_id(*column_of(dataset, self.getOrDefault(parameter), parameter), sf.col(f"{side}_id"), kind)
            rows = rows.join(sf.broadcast(vectors) if is_small else vectors, matches, "left").drop(f"{side}_id")
        if self.drops_unknown():
            rows = rows.where(sf.col(_USER).isNotNull() & sf.col(_ITEM).isNotNull())
        rows = rows.withColumn(name, sf.coalesce(_product(self.rank), sf.lit(float("nan"))).cast("float"))
        rows = rows.drop(_USER, _ITEM)
        return rows.orderBy(_ORDER).drop(_ORDER) if is_sorted_back else rows

    def _vectors(self, table: Table[Any], kind: st.DataType) -> DataFrame:
        return self._trained.model.answer(table).select(from_key(sf.col("id"), kind).alias("id"), "features")

    def _known(self, dataset: DataFrame, parameter: str, vectors: DataFrame, kind: st.DataType) -> DataFrame:
        """The keys of the dataset's ids that the model knows, once each."""
        given, given_type = column_of(dataset, self.getOrDefault(parameter), parameter)
        matches = same_id(sf.col("given"), given_type, sf.col("id"), kind)
        return vectors.join(dataset.select(given.alias("given")), matches, "left_semi").select(
            as_key(sf.col("id"), kind)
        )

    def _for_users(self, users: DataFrame | None, n: int) -> DataFrame:
        trained = self._trained
        table = factors.best_items(trained.model.fitted, users, _at_least_one(n), self.getBlockSize())
        return self._lists(table, (self.getUserCol(), trained.user_type), (self.getItemCol(), trained.item_type))

    def _for_items(self, items: np.ndarray, n: int) -> DataFrame:
        trained = self._trained
        table = factors.best_users(trained.model.fitted, items, _at_least_one(n), self.getBlockSize())
        return self._lists(table, (self.getItemCol(), trained.item_type), (self.getUserCol(), trained.user_type))

    def _lists(self, table: Table[Any], owner: tuple[str, st.DataType], listed: tuple[str, st.DataType]) -> DataFrame:
        def entry(found: Column) -> Column:
            return sf.struct(from_key(found["id"], listed[1]).alias(listed[0]), found["rating"].alias("rating"))

        return self._trained.model.answer(table).select(
            from_key(sf.col("id"), owner[1]).alias(owner[0]),
            sf.transform("recommendations", entry).alias("recommendations"),
        )

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> "MLReader[ALSModel]":
        return _Reader()


def _at_least_one(n: int) -> int:
    if n < 1:
        raise InputError(f"A list must have room for at least 1 entry, not {n}.")
    return n


def _product(rank: int) -> Column:
    """Written out, which Spark compiles; and in nested groups, since its planner recurses."""
    terms = [f"{_USER}[{place}] * {_ITEM}[{place}]" for place in range(rank)]
    return sf.expr(" + ".join(f"({' + '.join(terms[first : first + 16])})" for first in range(0, rank, 16)))


class _Writer(MLWriter):
    def __init__(self, instance: ALSModel) -> None:
        super().__init__()
        self._instance = instance

    def saveImpl(self, path: str) -> None:
        trained = self._instance._trained
        id_types = st.StructType().add("user", trained.user_type).add("item", trained.item_type)
        extra = {"idTypes": id_types.jsonValue(), "numItemBlocks": trained.item_blocks}
        DefaultParamsWriter.saveMetadata(self._instance, path, _session_for_metadata(self), extra)
        trained.model.save(f"{path}/model")


class _Reader(MLReader[ALSModel]):
    def load(self, path: str) -> ALSModel:
        metadata = DefaultParamsReader.loadMetadata(str(path), _session_for_metadata(self))
        if "idTypes" not in metadata:
            raise InputError(
                f"{path} holds a {metadata['class']}, not our ALSModel. Fit again with recsys_spark.ml.ALS."
            )
        instance, (user, item) = ALSModel()._resetUid(metadata["uid"]), st.StructType.fromJson(metadata["idTypes"])
        DefaultParamsReader.getAndSetParams(instance, metadata)
        model = RecommenderModel.load(self.sparkSession, f"{path}/model")
        instance.hold(model, user.dataType, item.dataType, metadata["numItemBlocks"])
        return instance


def _session_for_metadata(user: MLWriter | MLReader) -> Any:
    """Spark 3.5 takes the context here."""
    return user.sc if user.sparkSession.version.startswith("3.") else user.sparkSession
