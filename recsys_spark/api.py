"""The Python API: DataFrames in and out, on the caller's session."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pyspark.sql import DataFrame, SparkSession

from recsys_spark.config import loading
from recsys_spark.config.settings import Settings
from recsys_spark.config.stored import private_values, require_credentials
from recsys_spark.engine import planning
from recsys_spark.engine.planning import start_engine
from recsys_spark.engine.size import Size, size_of
from recsys_spark.errors import InputError, explained
from recsys_spark.ingest import columns, sources
from recsys_spark.ingest.names import following
from recsys_spark.lists import neighbors, predictions, recommendations, rules
from recsys_spark.lists.extras import extra_table
from recsys_spark.lists.rules import Rules
from recsys_spark.models.fold_in import fold_in
from recsys_spark.models.model import Model
from recsys_spark.pipeline import training
from recsys_spark.progress import Stages
from recsys_spark.publish import store
from recsys_spark.publish.pointer import find_model, latest_run
from recsys_spark.redaction import hiding
from recsys_spark.storage import Folder


def _hiding_secrets(settings: Settings) -> AbstractContextManager[None]:
    return hiding(private_values(loading.flatten(settings.as_dict())))


class Recommender:
    """Settings for training. `settings` has dotted or nested keys, and beats the TOML file `config`."""

    def __init__(self, settings: Mapping[str, Any] | None = None, *, config: str | Path | None = None) -> None:
        self.settings = loading.resolve(loading.from_file(config) if config else {}, settings or {})

    def fit(
        self, ratings: DataFrame, items: DataFrame | None = None, warm_start: "RecommenderModel | None" = None
    ) -> "RecommenderModel":
        with _hiding_secrets(self.settings), explained():
            return self._fit(ratings, items, warm_start)

    def _fit(
        self, ratings: DataFrame, items: DataFrame | None, warm_start: "RecommenderModel | None"
    ) -> "RecommenderModel":
        found = columns.understood(ratings, "ratings", self.settings)
        settings, ratings = self.settings, columns.standard(ratings, "ratings", self.settings)
        spark = ratings.sparkSession
        if not isinstance(warm_start, RecommenderModel | None):
            raise InputError("warm_start takes a model. Open a saved one with RecommenderModel.load.")
        items = None if items is None else columns.standard(items, "items", following(settings, found, "items"))
        engine = start_engine(spark, size_of(ratings, ratings=True), settings)
        try:
            model = training.prepare(engine, ratings, items, settings, Stages(spark))
            if warm_start:
                model.start_from(warm_start._model.data.catalog.ids, warm_start._model.parts, warm_start.settings)
            return RecommenderModel(training.train(model))
        except BaseException:
            engine.close()
            raise


class RecommenderModel:
    """A trained model. Its methods do their work at once, and return DataFrames that last until `close`."""

    def __init__(self, model: Model) -> None:
        self._open: Model | None = model

    @property
    def _model(self) -> Model:
        if self._open is None:
            raise InputError("This model has been closed. Fit or load it again.")
        return self._open

    @classmethod
    def load(cls, spark: SparkSession, path: str | Path, settings: Mapping[str, Any] | None = None) -> Self:
        """Open what `save` wrote, a command's output folder, or one run's folder."""
        if not hasattr(spark, "createDataFrame"):
            raise InputError("RecommenderModel.load takes the Spark session first, and then the path.")
        stored = training.StoredModel(spark, find_model(Folder.at(str(path), spark)), settings or {})
        return cls(stored.load(start_engine(spark, stored.size, stored.settings), Stages(spark)))

    def save(self, path: str | Path) -> None:
        """Write the model to a folder that is new or empty."""
        with explained():
            store.save(self._model, Folder.at(str(path), self._model.data.engine.spark))

    @property
    def settings(self) -> Settings:
        return self._model.settings

    @property
    def costs(self) -> list[float]:
        """The main model's cost after each sweep."""
        return list(self._model.part(self._model.main_part).facts["costs"])

    @property
    def user_factors(self) -> DataFrame:
        """user_id, bias, factors."""
        return store.export(self._model)[1]["user_factors"].frame()

    @property
    def item_factors(self) -> DataFrame:
        """item_id, mean, factors."""
        return store.export(self._model)[1]["item_factors"].frame()

    @property
    def item_stats(self) -> DataFrame:
        """item_id, count, mean_rating."""
        return store.item_stats(self._model).frame()

    @explained()
    def predict(self, pairs: DataFrame) -> DataFrame:
        """user_id, item_id, prediction, source: one row for each distinct pair."""
        pairs = self._admit(pairs, "pairs")
        return predictions.predict(self._model, pairs).frame()

    @explained()
    def recommend(
        self,
        users: DataFrame | None = None,
        n: int | None = None,
        settings: Mapping[str, Any] | None = None,
        **rule_tables: DataFrame,
    ) -> DataFrame:
        """user_id, rank, item_id, score, predicted_rating, source: for the given users, or for all.

        `allowed_items`, `blocked_items` and `exclusions` take DataFrames, in place of those settings under `rules`.
        """
        users = None if users is None else self._admit(users, "users")
        return recommendations.recommend(
            *self._with(settings, {"recommend.n": n}, rule_tables), users
        ).recommendations.frame()

    @explained()
    def neighbors(
        self, n: int | None = None, settings: Mapping[str, Any] | None = None, **rule_tables: DataFrame
    ) -> DataFrame:
        """item_id, rank, neighbor_id, distance."""
        return neighbors.neighbors(*self._with(settings, {"neighbors.n": n}, rule_tables)).frame()

    @explained()
    def table(self, name: str, settings: Mapping[str, Any] | None = None) -> DataFrame:
        """`also_liked`, `user_neighbors` or `all_predictions`."""
        return extra_table(*self._with(settings, {}, {}), name).frame()

    @explained()
    def fold_in(self, ratings: DataFrame) -> "RecommenderModel":
        """A model that also knows these ratings and their users. It shares this one's working files."""
        ratings = self._admit(ratings, "ratings")
        return RecommenderModel(fold_in(self._model, ratings))

    def close(self) -> None:
        """Free the working files and caches, which otherwise go when the process ends."""
        if self._open:
            self._open.data.engine.close()
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _with(
        self, settings: Mapping[str, Any] | None, arguments: dict[str, Any], frames: dict[str, DataFrame]
    ) -> tuple[Model, Rules]:
        if unknown := set(frames) - set(rules.TABLES):
            raise InputError(
                f"Unknown argument {unknown.pop()!r}. Rules that take a DataFrame: {', '.join(rules.TABLES)}."
            )
        given = {key: value for key, value in arguments.items() if value is not None}
        changed = training.changed(self.settings, self._model.parts, settings or {}, given)
        for name in set(rules.TABLES) - set(frames):
            if isinstance(location := getattr(changed.rules, name), str):
                require_credentials(location, name)
                with _hiding_secrets(changed):
                    frames[name] = sources.read_table(self._model.data.engine.spark, location, name, changed)
        tables = {name: self._admit(frame, name) for name, frame in frames.items()}
        model = replace(self._model, settings=changed)
        return model, Rules.of(model, tables)

    def _admit(self, frame: DataFrame, name: str) -> DataFrame:
        """A small model lives in the driver, and moves to the cluster to meet a table that is too large for that."""
        frame, model = columns.standard(frame, name, self.settings), self._model
        if model.data.engine.name != "memory":
            return frame
        size = size_of(frame, ratings=name == "ratings")
        if size.rows > planning.DRIVER_ROWS:
            description, tables = store.export(model)
            own = Size(model.data.facts.ratings, model.data.facts.users)
            engine = start_engine(frame.sparkSession, size.with_room_for(own), self.settings)
            self._open = store.restore(description, lambda t: tables[t].frame(), engine, self.settings, model.stages)
        return frame


def read_latest(spark: SparkSession, output: str | Path, table: str = "recommendations") -> DataFrame:
    """A table of the latest run in a command's output folder."""
    run = latest_run(Folder.at(str(output), spark))
    if run is None:
        raise InputError(f"{output} has no latest run. Give the folder that holds latest.json.")
    if not (run.folder / table).exists():
        raise InputError(
            f"The latest run has no table {table!r}. It has: "
            f"{', '.join(n for n in run.folder.names() if '.' not in n and n[0] != '_')}."
        )
    return spark.read.parquet((run.folder / table).pattern)
