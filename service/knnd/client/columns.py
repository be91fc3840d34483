"""Columns on their way between NumPy and JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from knnd.client.foreign_values import refuse_masked, with_gaps
from knnd.errors import InvalidInputError, Place
from knnd.model import packed
from knnd.model.arrays import Array, Floats, Ints

Column = Array | Sequence[Any]
_BY_ROW = ("vectors", "records", "ids", "labels", "metadata")
_DTYPE_OF: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64}


def matrix(vectors: ArrayLike) -> Floats:
    """Anything that holds rows of numbers, as float32 if it came as that and otherwise as float64."""
    try:
        array = _unmasked(vectors)
        if array.dtype.kind == "O" and array.ndim == 1:  # A column whose cells are vectors.
            array = _unmasked(array.tolist())
        if array.dtype.kind not in "biufO":
            raise TypeError
        array = array.astype(np.float32 if array.dtype.str[1:] in ("f2", "f4") else np.float64, copy=False)
    except InvalidInputError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise InvalidInputError("vectors must be rows of real numbers, all of one length") from None
    if array.ndim != 2 and array.shape != (0,):
        raise InvalidInputError(f"vectors must have the shape (rows, dimensions), not {array.shape}")
    return array if array.ndim == 2 else array.reshape(0, 0)


def radii(values: Any, rows: int) -> Floats:
    """A radius for each row, as float64. An infinite one becomes the largest float, which JSON can carry."""
    try:
        array = _unmasked(values).astype(np.float64, casting="same_kind")
    except InvalidInputError:
        raise
    except (TypeError, ValueError):
        raise InvalidInputError("radius must be a number, or a list with a number for each query") from None
    if array.shape != (rows,):
        raise InvalidInputError(
            f"radius needs one number for each of the {rows:,} queries, not the shape {array.shape}"
        )
    if (missing := np.isnan(array)).any():
        raise InvalidInputError((Place("radius", int(missing.argmax())), " is not a number"))
    return np.nan_to_num(array)


def _unmasked(vectors: Any) -> Array:
    refuse_masked(vectors)
    if isinstance(vectors, list | tuple) and any(issubclass(kind, np.ma.MaskedArray) for kind in {*map(type, vectors)}):
        for row in vectors:
            refuse_masked(row)
    return np.asarray(vectors)


def given(fields: Mapping[str, Any]) -> dict[str, Column]:
    """Those of the fields that have an entry for each row, ready to be sliced. They must be of one length."""
    columns = {name: _column(name, values) for name in _BY_ROW if (values := fields.get(name)) is not None}
    if not columns:
        raise InvalidInputError("give vectors or ids, or records")
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{name} has {len(values)}" for name, values in columns.items())
        raise InvalidInputError(f"each column needs one entry for each row: {lengths}")
    return columns


def _column(name: str, values: Any) -> Column:
    if name == "vectors":
        return matrix(values)
    if isinstance(values, list | tuple | range):
        return values
    refuse_masked(values)
    array = np.asarray(values)  # A pandas Series, say, whose own slices may go by label.
    if array.ndim != 1:
        raise InvalidInputError(f"{name} must be a list or a one-dimensional array")
    listed = None if array.dtype.kind in "biu" else with_gaps(values)
    return array if listed is None else listed


def sliced(columns: Mapping[str, Column], rows: range) -> dict[str, Column]:
    return {name: values[rows.start : rows.stop : rows.step] for name, values in columns.items()}


def read(column: Any) -> Array:
    """An array of an answer's column. Anything but numbers or booleans of one kind stays as objects."""
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column, dict):
        return packed.unpack(column, "the response", packed.DTYPES, len(column["shape"]))
    kinds = set(map(type, column))
    dtype = _DTYPE_OF.get(kinds.pop(), object) if len(kinds) == 1 else object
    if dtype is np.int64 and max(column) >> 63 > 0:
        dtype = object
    return np.fromiter(column, dtype, len(column))


def typed_ids(ids: Array) -> Array:
    """An empty list of ids is int64 through every door, since JSON does not tell their kind."""
    return ids if len(ids) else np.empty(0, np.int64)


def joined(parts: Sequence[Array]) -> Array:
    """One writable array, whose integers are int64. Parts of different kinds stay apart as objects: true is not 1."""
    if len(parts) == 1 and parts[0].flags.writeable and parts[0].dtype != np.int32:
        return parts[0]
    parts = [part for part in parts if len(part)] or parts[:1]
    kinds = {part.dtype.kind for part in parts}
    return np.concatenate(parts, dtype=object if len(kinds) > 1 else np.int64 if kinds == {"i"} else None)


def by_query(flat: Mapping[str, Array], counts: Ints, ragged: bool) -> dict[str, Array]:
    """Cut columns with one entry for each neighbour into one row for each query."""
    width = int(counts[0]) if len(counts) else 0
    if not ragged and (counts == width).all():
        return {name: column.reshape(len(counts), width, *column.shape[1:]) for name, column in flat.items()}
    stops = np.cumsum(counts).tolist()
    spans = list(map(slice, [0, *stops], stops))
    return {name: np.fromiter(map(column.__getitem__, spans), object, len(spans)) for name, column in flat.items()}
