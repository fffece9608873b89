"""Single files and folders, wherever Spark writes. Spark's own writers make only folders of parts.

Local paths and Spark Connect use PyArrow's file systems. Other paths on a classic session use Hadoop's, which has
Spark's credentials.
"""

import fcntl
import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import ArrowInvalid, fs

if TYPE_CHECKING:  # `serving` uses this module, and has no Spark
    from pyspark.sql import SparkSession

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")


class Folder(ABC):
    """A place in a file system: a folder or, where text is read and written, a file."""

    uri: str
    local: Path | None = None

    @staticmethod
    def at(location: str, spark: "SparkSession | None") -> "Folder":
        if spark is not None and not is_connect(spark):
            place = HadoopFolder(spark, location)
            if not place.uri.startswith("file:"):
                return place
            location = place.uri
        if location.startswith("file:") or not has_scheme(location):
            path = Path(re.sub(r"^file:(//[^/]*)?", "", location)).resolve()
            return ArrowFolder(fs.LocalFileSystem(), str(path), f"file://{path}", spark)
        system, inner = fs.FileSystem.from_uri(re.sub(r"^s3[an]:", "s3:", location))
        return ArrowFolder(system, inner.rstrip("/"), location.rstrip("/"), spark)

    @property
    def pattern(self) -> str:
        """The URI for Spark's readers, which take brackets and stars as a glob."""
        return re.sub(r"([\[\]{}*?\\])", r"\\\1", self.uri)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for, and hold, a lock on a local folder; it ends with the process. Elsewhere there are no locks."""
        while self.local:
            with suppress(FileNotFoundError), ExitStack() as opened:  # the last holder may remove the folder
                self.local.mkdir(parents=True, exist_ok=True)
                handle = os.open(self.local, os.O_RDONLY)
                opened.callback(os.close, handle)
                with suppress(OSError):  # some mounts have no locks
                    fcntl.flock(handle, fcntl.LOCK_EX)
                if os.path.samestat(os.fstat(handle), self.local.stat()):
                    held = opened.pop_all()
                    break
        else:
            held = ExitStack()
        with held:
            yield

    @abstractmethod
    def __truediv__(self, name: str) -> "Folder": ...

    @abstractmethod
    def elsewhere(self, location: str) -> "Folder":
        """Another place, reached with the same session."""

    @abstractmethod
    def file_sizes(self) -> dict[str, int]:
        """The bytes of each file in the folder; nothing if it does not exist."""

    @abstractmethod
    def parquet_rows(self) -> int | None:
        """The rows of this file by its footer, or None if it is not whole Parquet."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def names(self) -> list[str]:
        """What the folder holds; nothing if it does not exist."""

    def read_text(self) -> str:
        return self.read_bytes().decode()

    def write_text(self, text: str) -> None:
        self.write_bytes(text.encode())

    @abstractmethod
    def read_bytes(self) -> bytes: ...

    @abstractmethod
    def write_bytes(self, data: bytes) -> None:
        """Replace the file at one stroke: a reader sees the old content or the new or, on some stores, no file."""

    @abstractmethod
    def delete(self) -> None: ...


def has_scheme(location: str) -> bool:
    return bool(_SCHEME.match(location))


def is_connect(spark: "SparkSession") -> bool:
    # Importing that module needs gRPC, and whoever has such a session has imported it already.
    connect = sys.modules.get("pyspark.sql.connect.session")
    return connect is not None and isinstance(spark, connect.SparkSession)


class ArrowFolder(Folder):
    def __init__(self, system: fs.FileSystem, path: str, uri: str, spark: "SparkSession | None" = None) -> None:
        self._system, self._path, self.uri, self._spark = system, path, uri, spark
        self.local = Path(path) if system.type_name == "local" else None

    def __truediv__(self, name: str) -> "ArrowFolder":
        return ArrowFolder(self._system, f"{self._path}/{name}", f"{self.uri}/{name}", self._spark)

    def elsewhere(self, location: str) -> Folder:
        return Folder.at(location, self._spark)

    def file_sizes(self) -> dict[str, int]:
        entries = self._system.get_file_info(fs.FileSelector(self._path, True)) if self.names() else []
        return {entry.base_name: entry.size for entry in entries if entry.is_file}

    def open_parquet(self) -> pq.ParquetFile:
        checked = {"page_checksum_verification": True} if int(pa.__version__.split(".")[0]) >= 15 else {}
        return pq.ParquetFile(self._system.open_input_file(self._path), **checked)

    def parquet_rows(self) -> int | None:
        with self._system.open_input_file(self._path) as file:
            try:
                return int(pq.read_metadata(file).num_rows)
            except (ArrowInvalid, OSError):
                return None

    def exists(self) -> bool:
        return bool(self._system.get_file_info(self._path).type != fs.FileType.NotFound)

    def names(self) -> list[str]:
        if self._system.get_file_info(self._path).type != fs.FileType.Directory:
            return []
        return sorted(entry.base_name for entry in self._system.get_file_info(fs.FileSelector(self._path, True)))

    def read_bytes(self) -> bytes:
        with self._system.open_input_stream(self._path) as file:
            return bytes(file.read())

    def write_bytes(self, data: bytes) -> None:
        parent, name = self._path.rsplit("/", 1)
        renames = self._system.type_name in ("local", "hdfs")  # on object stores a single PUT is the atomic act
        if renames:
            self._system.create_dir(parent)
        draft = f"{parent}/.{name}.{uuid4().hex}" if renames else self._path
        with self._system.open_output_stream(draft) as file:
            file.write(data)
        if renames:
            self._system.move(draft, self._path)

    def delete(self) -> None:
        kind = self._system.get_file_info(self._path).type
        if kind == fs.FileType.Directory:
            self._system.delete_dir(self._path)
        elif kind == fs.FileType.File:
            self._system.delete_file(self._path)


class HadoopFolder(Folder):
    _OBJECT_STORES = ("s3", "s3a", "s3n", "gs", "oss", "cos", "cosn")

    def __init__(self, spark: Any, location: str) -> None:
        self._spark, self._hadoop = spark, spark._jvm.org.apache.hadoop.fs
        self._settings = spark._jsparkSession.sessionState().newHadoopConf()
        path = self._hadoop.Path(location)
        self._system = path.getFileSystem(self._settings)
        self._path = self._system.makeQualified(path)
        self.uri = self._path.toString()

    def __truediv__(self, name: str) -> Folder:
        return HadoopFolder(self._spark, f"{self.uri}/{name}")

    def elsewhere(self, location: str) -> Folder:
        return Folder.at(location, self._spark)

    def file_sizes(self) -> dict[str, int]:
        entries = self._system.listStatus(self._path) if self.exists() else []
        return {entry.getPath().getName(): entry.getLen() for entry in entries if entry.isFile()}

    def parquet_rows(self) -> int | None:
        from py4j.protocol import Py4JJavaError

        parquet = self._spark._jvm.org.apache.parquet.hadoop
        file = parquet.util.HadoopInputFile.fromPath(self._path, self._settings)
        try:
            reader = parquet.ParquetFileReader.open(file)
        except Py4JJavaError:
            return None
        try:
            return int(reader.getRecordCount())
        finally:
            reader.close()

    def exists(self) -> bool:
        return bool(self._system.exists(self._path))

    def names(self) -> list[str]:
        entries = self._system.listStatus(self._path) if self.exists() else []
        return sorted(entry.getPath().getName() for entry in entries)

    def read_bytes(self) -> bytes:
        stream = self._system.open(self._path)
        try:
            return bytes(self._spark._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))
        finally:
            stream.close()

    def write_bytes(self, data: bytes) -> None:
        renames = self.uri.split(":")[0] not in self._OBJECT_STORES
        draft = self._hadoop.Path(self._path.getParent(), f".{self._path.getName()}.{uuid4().hex}")
        stream = self._system.create(draft if renames else self._path, True)
        try:
            stream.write(bytearray(data))
        finally:
            stream.close()
        if renames:
            self._rename_over(draft)

    def _rename_over(self, draft: Any) -> None:
        if self._system.rename(draft, self._path):
            return
        # HDFS refuses to rename onto a file; only FileContext offers the rename that replaces it atomically.
        # On Azure it deletes and then renames, which is why a missing pointer falls back on the record.
        rename = getattr(self._hadoop, "Options$Rename")
        options = self._spark.sparkContext._gateway.new_array(rename, 1)
        options[0] = rename.OVERWRITE
        self._hadoop.FileContext.getFileContext(self._path.toUri(), self._settings).rename(draft, self._path, options)

    def delete(self) -> None:
        self._system.delete(self._path, True)
