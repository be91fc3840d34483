"""Packed arrays: `{"dtype", "shape", "data"}`, with the values as little-endian, row-major base64.

A frame carries such arrays without base64: a line of JSON that gives each one's dtype and shape, then their bytes one
after another, then a JSON object with the document's other fields.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

import numpy as np
import orjson
import pybase64

from knnd.errors import InvalidInputError
from knnd.model.arrays import Array

FLOAT_DTYPES = ("float32", "float64")
DTYPES = (*FLOAT_DTYPES, "int64")
_LONGEST_AXIS = 1 << 29  # Bounds the axes of an empty array, which no data does.


class Packed(TypedDict):
    """An array as JSON carries it."""

    dtype: str
    shape: list[int]
    data: str


def pack(array: Array) -> Packed:
    """`array` has one of `DTYPES`, in any layout and byte order."""
    return {"dtype": array.dtype.name, "shape": list(array.shape), "data": pybase64.b64encode_as_string(_raw(array))}


def unpack(packed: Any, place: str = "vectors", dtypes: tuple[str, ...] = FLOAT_DTYPES, axes: int = 2) -> Array:
    """A writable, C-contiguous array. `packed` is any parsed JSON; `place` names it in errors."""
    if problem := _form_problem(packed, dtypes, axes):
        raise InvalidInputError(f"{place}{problem}", "invalid_packed_array")
    try:
        data = pybase64.b64decode_as_bytearray(packed["data"], validate=True)
    except ValueError:
        raise InvalidInputError(
            f"{place}.data is not base64 (standard alphabet, padded, no line breaks)", "invalid_packed_array"
        ) from None
    dtype, shape = np.dtype(packed["dtype"]), packed["shape"]
    needed = math.prod(shape) * dtype.itemsize
    if len(data) != needed:
        raise InvalidInputError(
            f"{place}.data holds {len(data)} bytes; shape {shape} of {dtype} needs {needed}", "invalid_packed_array"
        )
    return np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype, copy=False).reshape(shape)


def frame_start(arrays: Mapping[str, Array]) -> Iterator[bytes | memoryview]:
    """All of a frame but its closing object."""
    arrays = {name: _narrowed(array) for name, array in arrays.items()}
    yield orjson.dumps({name: {"dtype": array.dtype.name, "shape": array.shape} for name, array in arrays.items()})
    yield b"\n"
    yield from map(_raw, arrays.values())


def read_frame(frame: bytes) -> dict[str, Any]:
    """The whole document. Its arrays are read-only views of `frame`."""
    start, fields = frame.index(b"\n") + 1, {}
    for name, form in orjson.loads(frame[:start]).items():
        dtype = np.dtype(form["dtype"]).newbyteorder("<")
        fields[name] = np.frombuffer(frame, dtype, math.prod(form["shape"]), start).reshape(form["shape"])
        start += fields[name].nbytes
    return fields | dict(orjson.loads(memoryview(frame)[start:]))


def _raw(array: Array) -> memoryview:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data


def _narrowed(array: Array) -> Array:
    """Most ids fit in half the bytes."""
    fits = array.dtype.kind == "i" and array.size and array.min() >= -(1 << 31) and array.max() < 1 << 31
    return array.astype(np.int32) if fits else array


def _form_problem(packed: Any, dtypes: tuple[str, ...], axes: int) -> str | None:
    if not isinstance(packed, dict) or packed.keys() != Packed.__required_keys__:
        return " as a packed array needs exactly the fields dtype, shape and data"
    if packed["dtype"] not in dtypes:
        return f".dtype must be {' or '.join(dtypes)}"
    shape = packed["shape"]
    if not (isinstance(shape, list) and len(shape) == axes and all(map(_is_axis, shape))):
        return f".shape must be a list of {axes} whole numbers from 0 to {_LONGEST_AXIS - 1}"
    if not isinstance(packed["data"], str | memoryview):
        return ".data must be a base64 string"
    return None


def _is_axis(length: Any) -> bool:
    return type(length) is int and 0 <= length < _LONGEST_AXIS
