"""The container of every stored file and log record: JSON fields and raw arrays, in checksummed sections.

    "knnd" | kind | version      4 bytes each
    length | header | checksum | arrays | checksum      for each section
    0 | checksum

Each checksum is the CRC-32 of all the content before it, so sections that were lost or swapped show too.
Nothing is compressed, so a file can never unpack to more than its size. See docs/storage.md.
"""

import math
import os
import re
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np
import orjson

from knnd.model.arrays import Array
from knnd.search.buffers import aligned_empty
from knnd.storage.failures import FormatError

VERSION = 2  # Each version only adds to the one before, so one reader serves them all.

Buffer = bytes | memoryview
Kind = Literal[b"snap", b"chng", b"srch", b"ntry"]  # A snapshot, a change, search structures, or an alias or key.

_MAGIC = b"knnd"
_NUMBER = struct.Struct("<I")
_PLAIN_DTYPE = re.compile(r"[<|][biufSU][1-9]\d*")
_PIECE_BYTES = 1 << 20  # Small enough to stay in the CPU's cache between its checksum and its copy.
_SMALL_BYTES = 16 << 10  # Copying so little is quicker than making a view of it.


class Section(NamedTuple):
    """One part of a container: JSON fields and named arrays, which are read and checked together."""

    fields: dict[str, Any]
    arrays: Mapping[str, Array]

    @property
    def array_bytes(self) -> int:
        return sum([array.nbytes for array in self.arrays.values()])


def encode(kind: Kind, sections: Iterable[Section]) -> Iterator[Buffer]:
    """Stream a container of these sections. Large contiguous arrays are not copied."""
    yield (start := _MAGIC + kind + _NUMBER.pack(VERSION))
    checksum = zlib.crc32(start)
    for fields, arrays in sections:
        layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
        header = orjson.dumps({"fields": fields, "arrays": layout})
        header = _NUMBER.pack(len(header)) + header
        yield header + _NUMBER.pack(checksum := zlib.crc32(header, checksum))
        for array in arrays.values():
            for piece in _pieces(array) if array.nbytes > _SMALL_BYTES else [array.tobytes()]:
                checksum = zlib.crc32(piece, checksum)
                yield piece
        yield _NUMBER.pack(checksum)
    yield (end := _NUMBER.pack(0)) + _NUMBER.pack(zlib.crc32(end, checksum))


def _pieces(array: Array) -> Iterator[memoryview]:
    data = array.ravel().view(np.uint8).data
    return (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))


def decode(kind: Kind, file: BinaryIO, header_limit: float = math.inf) -> Iterator[Section]:
    """Yield each section once it has passed its checksum. Only a file that is read to its end is known to be whole."""
    reader = _Reader(file)
    reader.expect(kind)
    while length := reader.number():
        if length > header_limit:
            raise FormatError("is damaged: a header is too long")
        header = reader.bytes(length)
        reader.verify()
        try:
            parsed = orjson.loads(header)
            section = Section({**parsed["fields"]}, {name: reader.array(*form) for name, *form in parsed["arrays"]})
        except (KeyError, TypeError, ValueError) as error:
            raise FormatError("is damaged: a header makes no sense") from error
        reader.verify()
        yield section
    reader.verify()
    if reader.remaining:
        raise FormatError("is damaged: it goes on after its end")


class _Reader:
    """Reads a container's parts and keeps its running checksum. It never allocates more than the file has left."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._checksum = 0
        self.remaining = file.seek(0, os.SEEK_END)
        file.seek(0)

    def expect(self, kind: Kind) -> None:
        start = _MAGIC + kind
        if self.remaining < len(start) or self.bytes(len(start)) != start:
            raise FormatError("is not in knnd's format")
        if not 1 <= (version := self.number()) <= VERSION:
            raise FormatError(f"has format version {version}; this release reads up to version {VERSION}")

    def bytes(self, size: int) -> bytes:
        self._claim(size)
        data = self._file.read(size)
        self._checksum = zlib.crc32(data, self._checksum)
        return data

    def number(self) -> int:
        return int.from_bytes(self.bytes(_NUMBER.size), "little")

    def array(self, dtype: str, shape: list[int]) -> Array:
        if not _PLAIN_DTYPE.fullmatch(dtype) or len(shape) > 8 or any(type(n) is not int or n < 0 for n in shape):
            raise ValueError
        self._claim(size := math.prod(shape) * np.dtype(dtype).itemsize)
        # Aligned, a structure's large arrays need no second copy.
        array = aligned_empty(tuple(shape), dtype) if size > _PIECE_BYTES else np.empty(shape, dtype)
        for piece in _pieces(array):
            self._file.readinto(piece)  # type: ignore[attr-defined]
            self._checksum = zlib.crc32(piece, self._checksum)
        return array

    def verify(self) -> None:
        self._claim(_NUMBER.size)
        if self._file.read(_NUMBER.size) != _NUMBER.pack(self._checksum):
            raise FormatError("is damaged: a checksum does not match")

    def _claim(self, size: int) -> None:
        if size > self.remaining:
            raise FormatError("is damaged or cut short")
        self.remaining -= size
