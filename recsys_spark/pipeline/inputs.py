"""A command's input tables: opened, named, counted and fingerprinted."""

import hashlib
import json
import re
from dataclasses import asdict
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sf
from pyspark.sql.types import ArrayType

from recsys_spark.config import stored
from recsys_spark.config.limits import MOST_ITEMS
from recsys_spark.config.settings import RULE_TABLES, Settings
from recsys_spark.errors import InputError, explained
from recsys_spark.io import columns, sources
from recsys_spark.io.names import RATINGS, following, label
from recsys_spark.io.size import Size, size_and_totals
from recsys_spark.io.storage import Folder
from recsys_spark.progress import Stages
from recsys_spark.publish.manifest import InputSummary


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _checksum(frame: DataFrame) -> Column:
    """A sum of row hashes: the same rows give the same one, in any order and in any files."""
    cells = []
    for field in frame.schema:
        column = columns.quoted(field.name)
        # Spark's hash passes over nulls and the ends of arrays, so a value could move to the next column unseen.
        cells += [column.isNull(), sf.to_json(column) if isinstance(field.dataType, ArrayType) else column]
    return sf.sum(sf.hash(*cells).cast("long"))


class Inputs:
    def __init__(
        self, spark: SparkSession, settings: Settings, stages: Stages, output: Folder | None, *, checksums: bool = False
    ) -> None:
        """Checksums need every column of each table. Only a run that can be retried needs them."""
        self._checksums = checksums
        self._spark, self._settings, self._stages, self._output = spark, settings, stages, output
        self.summaries: dict[str, InputSummary] = {}
        self.size = Size()  # of the largest table that goes to the users' blocks

    def table(self, name: str) -> DataFrame | None:
        """The table with the standard column names, if its path is set."""
        ratings = self.summaries.get("ratings")
        settings = following(self._settings, ratings.columns if ratings else {}, name)
        location = getattr(settings.rules if name in RULE_TABLES else settings.paths, name)
        if not isinstance(location, str):
            return None
        with self._stages(f"opening the {label(name)}"):
            stored.require_credentials(location, name)
            self._keep_apart_from(location, name)
            given = sources.read_table(self._spark, location, name, settings)
            if sources.catalog_name(self._spark, location):
                for file in given.inputFiles()[:1]:
                    self._keep_apart(unquote(file).rpartition("/")[0], name)
            frame = columns.standard(given, name, settings)
            size, sums = size_and_totals(frame, [_checksum(frame)] if self._checksums else [], ratings=name in RATINGS)
        if "user_id" in frame.columns and name != "items":
            self.size = self.size.with_room_for(size)
        if name == "items":
            self.size = self.size.with_room_for(Size(items=min(size.rows, MOST_ITEMS)))  # more are refused later
        content = digest([frame.dtypes, sums[0] if sums else None])
        self.summaries[name] = InputSummary(size.rows, content, columns.understood(given, name, settings))
        return frame

    def add_model(self, uri: str, fingerprint: str, size: Size) -> None:
        self._keep_apart(uri, "model")
        self.summaries["model"], self.size = InputSummary(0, fingerprint), size

    def rule_tables(self, users: DataFrame | None = None) -> dict[str, DataFrame]:
        """With the users, whose columns `rules.match` may name."""
        tables = {name: self.table(name) for name in RULE_TABLES} | {"users": users}
        return {name: frame for name, frame in tables.items() if frame is not None}

    @property
    def fingerprint(self) -> str:
        return digest({name: asdict(summary) for name, summary in self.summaries.items()})

    def _keep_apart_from(self, location: str, name: str) -> None:
        if not sources.catalog_name(self._spark, location) and not location.startswith("jdbc:"):
            with explained(f"Cannot read the {label(name)} at {location}"):
                self._keep_apart(location, name)

    def _keep_apart(self, location: str, name: str) -> None:
        """Refuse an output that is, holds or lies inside what a path or a glob names."""
        if self._output:
            source, output = (
                uri.rstrip("/").split("/") for uri in (Folder.at(location, self._spark).uri, self._output.uri)
            )
            if all(
                part == own or fnmatchcase(own, re.sub(r"\{.*\}", "*", part))
                for part, own in zip(source, output, strict=False)
            ):
                raise InputError(
                    f"The output {self._output.uri} overlaps the {label(name)} at {location}. Choose another --output."
                )
