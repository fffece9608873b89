"""The Python API: tables in and DataFrames out, on the caller's session."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

from pyspark.sql import DataFrame, SparkSession

from recsys_spark import console
from recsys_spark.blocks import planning
from recsys_spark.blocks.caching import wait_until_freed
from recsys_spark.blocks.frames import as_frame
from recsys_spark.blocks.local import LocalRuntime
from recsys_spark.blocks.memory import MemoryNeed
from recsys_spark.blocks.table import Table
from recsys_spark.components.fold_in import fold_in
from recsys_spark.components.model import FittedModel, Needs, Training
from recsys_spark.components.rating import main_of
from recsys_spark.components.warm_start import warm_start as start_from
from recsys_spark.config import loading
from recsys_spark.config.settings import RULE_TABLES, Settings
from recsys_spark.errors import InputError, explained
from recsys_spark.evaluation import comparison
from recsys_spark.io.executors import require_shared
from recsys_spark.io.session import stages_on
from recsys_spark.io.size import Size, size_of
from recsys_spark.io.storage import Folder
from recsys_spark.lists import neighbors, predictions, recommendations
from recsys_spark.lists.extras import extra_named
from recsys_spark.lists.rules import Rules
from recsys_spark.pipeline import calls, evaluating, training
from recsys_spark.pipeline.calls import AnyTable, TableOrIds
from recsys_spark.pipeline.item_filter import rules_of
from recsys_spark.pipeline.saved_model import SavedModel
from recsys_spark.progress import log
from recsys_spark.publish.pointer import latest_run
from recsys_spark.ranking.reusing import with_earlier_choices
from recsys_spark.store import exporting, restoring, saving


class Recommender:
    """Settings for training. `settings` has dotted or nested keys, and beats the TOML file `config`."""

    def __init__(self, settings: Mapping[str, Any] | None = None, *, config: str | Path | None = None) -> None:
        self.settings = loading.resolve(loading.from_file(config) if config else {}, settings or {})

    def fit(
        self, ratings: AnyTable, items: "AnyTable | None" = None, warm_start: "RecommenderModel | None" = None
    ) -> "RecommenderModel":
        if not isinstance(warm_start, RecommenderModel | None):
            raise InputError("warm_start takes a model. Open a saved one with RecommenderModel.load.")
        settings = self.settings
        with calls.hiding_secrets(settings), explained():
            tables = calls.with_ratings(ratings, settings, items=items)
            spark = tables["ratings"].sparkSession
            size = size_of(tables["ratings"], ratings=True)
            stages, runtime = stages_on(spark), calls.runtime(spark, size, settings)
            MemoryNeed.of(size, settings, runtime, has_ratings="rating" in tables["ratings"].columns).require_room(
                spark
            )
            model, start = training.prepare(runtime, tables["ratings"], tables.get("items"), settings, stages), None
            if warm_start:
                earlier = warm_start.fitted
                start = start_from(model, earlier.data.catalog.ids, earlier.components, earlier.settings)
            now = Training(stages, warm_start=start)
            return RecommenderModel(spark, with_earlier_choices(model, now).trained(training.needs, now))


class RecommenderModel:
    """A trained model. No call changes it, and models that come from one another are independent."""

    def __init__(self, spark: SparkSession, model: FittedModel) -> None:
        self._spark = spark
        self._open: FittedModel | None = model
        self._answers: WeakKeyDictionary[DataFrame, Table[Any]] = WeakKeyDictionary()

    @property
    def fitted(self) -> FittedModel:
        """For this package's own use, as is `answer`."""
        if self._open is None:
            raise InputError("This model has been closed. Fit or load it again.")
        return self._open

    @classmethod
    def load(cls, spark: SparkSession, path: str | Path, settings: Mapping[str, Any] | None = None) -> Self:
        """Open what `save` wrote, a command's output folder, or one run's folder."""
        if not hasattr(spark, "createDataFrame"):
            raise InputError("RecommenderModel.load takes the Spark session first, and then the path.")
        with explained():
            saved = SavedModel(spark, str(path), settings or {})
            return cls(spark, saved.load(calls.runtime(spark, saved.size, saved.settings), stages_on(spark)))

    @explained()
    def save(self, path: str | Path) -> None:
        """Write the model to a folder that is new or empty."""
        require_shared(self._spark, str(path), "`save`")
        model, rules = self._ready(training.needs, self.settings)[0], None
        if self.settings.rules.looked_up:
            try:
                model, rules, _ = self._with_rules(training.needs, [], {})
            except InputError as error:
                log.warning("The model is saved without the results of its rules, which OnlineModel needs: %s", error)
        saving.save(self._spark, model, Folder.at(str(path), self._spark), stages_on(self._spark), rules)

    @property
    def settings(self) -> Settings:
        return self.fitted.settings

    @property
    def costs(self) -> list[float]:
        """The main model's cost after each sweep."""
        return list(main_of(self.fitted).costs)

    @property
    def user_factors(self) -> DataFrame:
        """user_id, bias, factors."""
        return self.answer(exporting.export(self.fitted)[1]["user_factors"])

    @property
    def item_factors(self) -> DataFrame:
        """item_id, mean, factors."""
        return self.answer(exporting.export(self.fitted)[1]["item_factors"])

    @property
    def item_stats(self) -> DataFrame:
        """item_id, count, mean_rating."""
        return self.answer(exporting.item_stats(self.fitted.data))

    @explained()
    def predict(self, pairs: TableOrIds) -> DataFrame:
        """user_id, item_id, prediction, source: one row for each distinct pair."""
        model, tables = self._ready(predictions.needs, self.settings, pairs=pairs)
        return self.answer(predictions.predict(model, tables["pairs"]))

    @explained()
    def recommend(
        self,
        users: "TableOrIds | None" = None,
        n: int | None = None,
        settings: Mapping[str, Any] | None = None,
        *,
        items: "AnyTable | None" = None,
        **rule_tables: TableOrIds,
    ) -> DataFrame:
        """user_id, rank, item_id, score, predicted_rating, source: for the given users, or for all.

        `allowed_items`, `blocked_items` and `exclusions` take tables or lists, in place of those under `rules`.
        `items` is today's item table, in place of the model's own.
        """
        changes = [settings or {}, {} if n is None else {"recommend.n": n}]
        model, rules, asked = self._with_rules(recommendations.needs, changes, rule_tables, users, items)
        return self.answer(recommendations.recommend(model, rules, asked).recommendations)

    @explained()
    def neighbors(
        self,
        n: int | None = None,
        settings: Mapping[str, Any] | None = None,
        *,
        items: "AnyTable | None" = None,
        **rule_tables: TableOrIds,
    ) -> DataFrame:
        """item_id, rank, neighbor_id, distance."""
        changes = [settings or {}, {} if n is None else {"neighbors.n": n}]
        model, rules, _ = self._with_rules(neighbors.needs, changes, rule_tables, items=items)
        return self.answer(neighbors.neighbors(model, rules.items)[0])

    @explained()
    def table(
        self,
        name: str,
        settings: Mapping[str, Any] | None = None,
        *,
        items: "AnyTable | None" = None,
        users: "TableOrIds | None" = None,
    ) -> DataFrame:
        """One of those that `output.tables` can name, such as `also_liked`. `users` serves `rules.match`."""
        extra = extra_named(name)
        model, rules, _ = self._with_rules(extra.needs, [settings or {}], {}, users, items)
        return self.answer(extra.make(model, rules))

    def fold_in(self, ratings: AnyTable, items: "AnyTable | None" = None) -> "RecommenderModel":
        """A model that also knows these ratings and their users. `items` is today's item table."""
        with calls.hiding_secrets(self.settings), explained():
            model, tables = self._ready(training.needs, self.settings, ratings=ratings)
            folded = fold_in(self._with_items(model, items, training.needs), tables["ratings"])
        return RecommenderModel(self._spark, folded.trained(training.needs, Training(stages_on(self._spark))))

    def close(self) -> None:
        """Free now what Spark has cached for this model. Otherwise that happens when the model is dropped."""
        self._open = None
        self._answers.clear()
        wait_until_freed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def answer(self, table: Table[Any]) -> DataFrame:
        """The caches that the frame reads last as long as it does, or until `close`."""
        frame = as_frame(self._spark, table)
        self._answers[frame] = table
        vars(frame)["_recsys_model"] = self
        return frame

    def _with_rules(
        self,
        needs: Callable[[FittedModel], Needs],
        changes: list[Mapping[str, Any]],
        rule_tables: dict[str, TableOrIds],
        users: "TableOrIds | None" = None,
        items: "AnyTable | None" = None,
    ) -> tuple[FittedModel, Rules, DataFrame | None]:
        if unknown := set(rule_tables) - set(RULE_TABLES):
            raise InputError(
                f"Unknown argument {unknown.pop()!r}. Rules that take a table: {', '.join(RULE_TABLES)}. "
                "Give the others in `settings`, as in {'rules.item_filter': 'year > 2000'}."
            )
        settings = training.changed(self.settings, self.fitted.components, *changes)
        rule_tables = calls.rule_tables(self._spark, settings, rule_tables)
        model, tables = self._ready(needs, settings, **rule_tables, **({} if users is None else {"users": users}))
        model = self._with_items(model, items, needs)
        return model, rules_of(self._spark, model, tables), tables.get("users")

    def _with_items(
        self, model: FittedModel, items: "AnyTable | None", needs: Callable[[FittedModel], Needs]
    ) -> FittedModel:
        now, table = (
            Training(stages_on(self._spark)),
            None if items is None else calls.standard(self._spark, items, "items", model.settings),
        )
        return training.with_items(model, table, now).trained(needs, now)

    def _ready(
        self, needs: Callable[[FittedModel], Needs], settings: Settings, **given: TableOrIds
    ) -> tuple[FittedModel, dict[str, DataFrame]]:
        """A model for one call, with these settings and what they need, and the frames with the standard names."""
        model = replace(self.fitted, settings=settings)
        frames = {name: calls.standard(self._spark, table, name, settings) for name, table in given.items()}
        if isinstance(model.users.runtime, LocalRuntime):
            sizes = [size_of(frame, ratings=name == "ratings") for name, frame in frames.items()]
            if sizes and max(sizes).rows > planning.DRIVER_ROWS:
                model = self._on_spark(model, max(sizes))
        return model.trained(needs, Training(stages_on(self._spark))), frames

    def _on_spark(self, model: FittedModel, request: Size) -> FittedModel:
        """A small model lives in the driver. A copy goes to Spark, to meet a table that is too large for that."""
        description, tables = exporting.export(model)
        size = request.with_room_for(Size(model.data.stats.ratings, model.data.stats.users))
        runtime = calls.runtime(self._spark, size, model.settings)
        return restoring.restore(description, lambda name: as_frame(self._spark, tables[name]), runtime, model.settings)


def evaluate(
    ratings: AnyTable,
    items: "AnyTable | None" = None,
    *,
    test: "AnyTable | None" = None,
    lists: "AnyTable | None" = None,
    settings: Mapping[str, Any] | None = None,
    config: str | Path | None = None,
) -> DataFrame:
    """The `evaluate` command on DataFrames. It prints the same short table and verdict, and returns `metrics`."""
    chosen = Recommender(settings, config=config).settings
    with calls.hiding_secrets(chosen), explained():
        tables = calls.with_ratings(ratings, chosen, test=test, items=items, lists=lists)
        spark = tables["ratings"].sparkSession
        size = max(size_of(tables[name], ratings=name != "lists") for name in tables if name != "items")
        stages, runtime = stages_on(spark), calls.runtime(spark, size, chosen)
        split = evaluating.split_and_warn(
            runtime, tables["ratings"], tables.get("test"), tables.get("items"), chosen, stages
        )
        rule_tables = {
            name: calls.standard(spark, table, name, chosen)
            for name, table in calls.rule_tables(spark, chosen, {}).items()
        }
        rules = rules_of(spark, split.model, rule_tables)
        _, findings = evaluating.judge(split, rules, Training(stages), tables.get("lists"))
    print(console.comparison_table(findings, chosen.recommend.n))
    return as_frame(spark, comparison.as_table(findings.metrics or []))


def read_latest(spark: SparkSession, output: str | Path, table: str = "recommendations") -> DataFrame:
    """A table of the latest run in a command's output folder."""
    run = latest_run(Folder.at(str(output), spark))
    if run is None:
        raise InputError(f"{output} has no latest run. Give the folder that holds latest.json.")
    if not (run.folder / table).exists():
        raise InputError(f"The latest run has no table {table!r}. It has: {', '.join(run.manifest.tables)}.")
    return spark.read.parquet((run.folder / table).pattern)
