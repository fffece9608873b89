"""Item features from the columns of the item table, with no set-up."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from recsys_spark.config.settings import Content
from recsys_spark.data import ids
from recsys_spark.errors import InputError
from recsys_spark.io import parsing
from recsys_spark.kernels.arrays import F32, row_of_entry, unit_rows
from recsys_spark.kernels.projection import project

_BINS = 8
_VECTOR_WIDTH = 64


@dataclass(frozen=True)
class Features:
    matrix: sparse.csr_matrix  # items × features; an item that lacks a value has zeros there
    kinds: dict[str, str]  # how each column was read
    widths: dict[str, int]  # how many of the features, in their order, each column gave


@dataclass(frozen=True)
class Categories:
    """The values of a column of single values or of lists. Letter case is ignored."""

    members: sparse.csr_matrix  # items × values
    labels: pa.Array

    @classmethod
    def of(cls, column: pa.Array) -> "Categories":
        column = _tidied(column)
        is_list = _is_piped(column) or _kind_of(column) == "list"
        return cls(*_memberships(*(_pieces(column) if is_list else _wholes(column)), len(column)))

    def numbers_of(self, values: pa.Array) -> np.ndarray:
        return ids.numbers_in(pc.utf8_lower(values), pc.utf8_lower(self.labels))

    def having(self, number: int) -> np.ndarray:
        """Which items have a value; none has UNKNOWN."""
        return np.asarray(self.members @ (np.arange(len(self.labels)) == number) > 0)


def features(table: pa.Table | None, items: int, settings: Content) -> Features:
    names = [] if table is None else table.column_names
    chosen = {name.lower(): kind for name, kind in settings.columns.items()}
    if table is not None and (missing := sorted(set(chosen) - {name.lower() for name in names})):
        raise InputError(f"content.columns names {missing[0]!r}, but the items have: {', '.join(names)}.")
    kinds, blocks = {}, []
    for name in names:
        assert table is not None
        column = _tidied(table[name].combine_chunks())
        kind = chosen.get(name.lower()) or ("text" if name == "title" else _kind_of(column))
        try:
            blocks.append(sparse.csr_matrix(_ENCODERS[kind](column), dtype=F32))
        except (pa.ArrowException, ValueError) as error:
            raise InputError(
                f"Item column {name!r} cannot be read as {kind}: {error}. Set content.columns.{name}."
            ) from None
        kinds[name] = kind
    matrix, kept = _most_common(blocks, items, settings.max_features)
    ends = np.searchsorted(kept, np.cumsum([block.shape[1] for block in blocks]))
    return Features(matrix, kinds, dict(zip(names, np.diff(ends, prepend=0).tolist(), strict=True)))


def _most_common(blocks: list[sparse.csr_matrix], items: int, most: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    matrix = sparse.hstack([sparse.csr_matrix((items, 0), dtype=F32), *blocks], format="csr")
    frequency = np.bincount(matrix.indices, minlength=matrix.shape[1])
    kept = np.argsort(-frequency, kind="stable")[:most]
    kept = np.sort(kept[frequency[kept] > 0])
    return matrix[:, kept], kept


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind))


def _tidied(column: pa.Array) -> pa.Array:
    """Text is trimmed, and empty text is missing."""
    if ids.IdKind.of(column.type).name != "string":
        return column
    text = pc.utf8_trim_whitespace(ids.as_text(column))
    return pc.if_else(pc.equal(text, ""), None, text)


def _kind_of(column: pa.Array) -> str:
    kind, present = column.type, column.drop_null()
    if not len(present):
        return "ignore"
    if _is_list(kind):
        values = present.flatten()
        decimals = (
            pa.types.is_string(values.type)
            and len(values)
            and pc.mean(pc.match_substring_regex(values, r"^-?\d+\.\d")).as_py()
        )
        if pa.types.is_floating(values.type) or (decimals or 0) > 0.5:  # JSON's numbers are read as text
            return "vector"
        return "ignore" if pa.types.is_nested(kind.value_type) or pa.types.is_binary(kind.value_type) else "list"
    if pa.types.is_boolean(kind):
        return "category"
    if pa.types.is_string(kind):
        return _kind_of_text(present)
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_date, pa.types.is_timestamp)
    return "number" if any(test(kind) for test in numeric) else "ignore"


def _kind_of_text(text: pa.Array) -> str:
    if pc.mean(pc.match_substring_regex(text, parsing.NUMBER)).as_py() >= 0.9:  # the rest are the likes of "n/a"
        return "number"
    values = text.unique()
    pieces = _split(values, r"\s*[|,;]\s*")[1]
    if pc.mean(pc.match_substring(values, "|")).as_py() > 0.05 or len(pieces.unique()) < len(values) / 2:
        return "list"
    wordy = pc.mean(pc.count_substring(text, " ")).as_py() >= 2 and len(values) > len(text) / 2
    return "text" if wordy else "category"


def _split(column: pa.Array, separator: str) -> tuple[np.ndarray, pa.Array]:
    """Each piece, with the row that it came from."""
    lists = column if _is_list(column.type) else pc.split_pattern_regex(ids.as_text(column), separator)
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    return np.repeat(np.arange(len(column)), lengths), ids.as_text(lists.flatten())


def _memberships(rows: np.ndarray, tokens: pa.Array, items: int) -> tuple[sparse.csr_matrix, pa.Array]:
    """Items × distinct tokens, and each of those as it is first spelt."""
    real = np.asarray(pc.not_equal(tokens, "").fill_null(False))
    tokens = tokens.filter(pa.array(real))
    vocabulary, (column,) = ids.unite([pc.utf8_lower(tokens)])
    matrix = sparse.csr_matrix((np.ones(len(column), F32), (rows[real], column)), shape=(items, len(vocabulary)))
    matrix.data[:] = 1
    return matrix, tokens.take(np.unique(column, return_index=True)[1])


def _indicators(rows: np.ndarray, tokens: pa.Array, items: int) -> sparse.csr_matrix:
    """A column for each token that at least two items have: one that is unique to an item says nothing."""
    matrix = _memberships(rows, tokens, items)[0]
    return matrix[:, np.bincount(matrix.indices, minlength=matrix.shape[1]) >= 2]


def _is_piped(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) and pc.any(pc.match_substring(column, "|")).as_py())


def _wholes(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    return np.arange(len(column)), ids.as_text(column)


def _pieces(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    return _split(column, r"\s*\|\s*" if _is_piped(column) else r"\s*[,;]\s*")


def _category(column: pa.Array) -> sparse.csr_matrix:
    return _indicators(*_wholes(column), len(column))


def _list(column: pa.Array) -> sparse.csr_matrix:
    return _indicators(*_pieces(column), len(column))


def _text(column: pa.Array) -> sparse.csr_matrix:
    """Words, weighted by rarity; each item's words have length 1."""
    matrix = _indicators(*_split(column, r"[^\p{L}\p{M}\p{N}]+"), len(column))
    frequency = np.bincount(matrix.indices, minlength=matrix.shape[1])
    matrix.data = np.log((len(column) + 1) / frequency[matrix.indices]).astype(F32)
    row = row_of_entry(matrix)
    matrix.data /= np.sqrt(np.bincount(row, matrix.data**2))[row]
    return matrix


def _numbers(column: pa.Array) -> np.ndarray:
    if pa.types.is_string(column.type):
        column = pa.array(parsing.numbers(column))
    elif pa.types.is_temporal(column.type):
        column = column.cast(pa.timestamp("us")).cast(pa.int64())
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)


def _raw(column: pa.Array) -> np.ndarray:
    return np.nan_to_num(_numbers(column))[:, None]


def _number(column: pa.Array) -> sparse.csr_matrix:
    """The value's rank, which no outlier or unit can upset, and indicators of its range, for effects that bend."""
    values = _numbers(column)
    rows = np.flatnonzero(np.isfinite(values))
    ordered = np.sort(values[rows])
    if not len(rows) or ordered[0] == ordered[-1]:
        return _nothing(column)
    share = (np.searchsorted(ordered, values[rows]) + np.searchsorted(ordered, values[rows], "right")) / 2 / len(rows)
    trend = np.zeros((len(column), 1))
    trend[rows, 0] = 2 * share - 1
    ranges = _indicators(rows, ids.as_text(pa.array((share * _BINS).astype(int))), len(column))
    return sparse.hstack([sparse.csr_matrix(trend), ranges * 0.7])


def _vector(column: pa.Array) -> np.ndarray:
    lengths = np.asarray(pc.list_value_length(column).fill_null(0))
    if len(np.unique(lengths[lengths > 0])) > 1:
        raise ValueError("its arrays differ in length")
    values = np.nan_to_num(_numbers(column.flatten())).reshape(-1, lengths.max() or 1)
    vectors = np.zeros((len(column), values.shape[1]), F32)
    if len(values):
        vectors[lengths > 0] = values - values.mean(axis=0)
    return unit_rows(project(vectors, _VECTOR_WIDTH)) * 2


def _nothing(column: pa.Array) -> sparse.csr_matrix:
    return sparse.csr_matrix((len(column), 0))


_ENCODERS: Mapping[str, Callable[[pa.Array], np.ndarray | sparse.csr_matrix]] = {
    "number": _number,
    "raw": _raw,
    "category": _category,
    "list": _list,
    "text": _text,
    "vector": _vector,
    "ignore": _nothing,
}
