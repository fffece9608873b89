"""A command's input tables: opened, named, counted and fingerprinted."""

import hashlib
import json
import re
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sf
from pyspark.sql.types import ArrayType

from recsys_spark.config import stored
from recsys_spark.config.settings import Settings
from recsys_spark.engine.size import Size, size_and_totals
from recsys_spark.errors import InputError, explained
from recsys_spark.ingest import columns, sources
from recsys_spark.ingest.names import RATINGS, following, label
from recsys_spark.lists import rules
from recsys_spark.progress import Stages
from recsys_spark.storage import Folder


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
        self.facts: dict[str, dict[str, Any]] = {}
        self.size = Size()  # of the largest table that goes to the users' blocks

    def table(self, name: str) -> DataFrame | None:
        """The table with the standard column names, if its path is set."""
        settings = following(self._settings, self.facts.get("ratings", {}).get("columns", {}), name)
        location = getattr(settings.rules if name in rules.TABLES else settings.paths, name)
        if not isinstance(location, str):
            return None
        with self._stages(f"opening the {label(name)}"):
            stored.require_credentials(location, name)
            self._keep_apart_from(location, name)
            given = sources.read_table(self._spark, location, name, settings)
            if sources.catalog_name(self._spark, location):
                for file in given.inputFiles()[:1]:
                    self.keep_apart(unquote(file).rpartition("/")[0], name)
            frame = columns.standard(given, name, settings)
            size, sums = size_and_totals(frame, [_checksum(frame)] if self._checksums else [], ratings=name in RATINGS)
        if not name.endswith("items"):
            self.size = self.size.with_room_for(size)
        self.facts[name] = {
            "rows": size.rows,
            "content": digest([frame.dtypes, sums[0] if sums else None]),
            "columns": columns.understood(given, name, settings),
        }
        return frame

    def rule_tables(self) -> dict[str, DataFrame]:
        return {name: frame for name in rules.TABLES if (frame := self.table(name)) is not None}

    @property
    def fingerprint(self) -> str:
        return digest(self.facts)

    def _keep_apart_from(self, location: str, name: str) -> None:
        if not sources.catalog_name(self._spark, location) and not location.startswith("jdbc:"):
            with explained(f"Cannot read the {label(name)} at {location}"):
                self.keep_apart(location, name)

    def keep_apart(self, location: str, name: str) -> None:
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
