"""Long streams of bytes, as rows of about a megabyte: snapshots, search structures and large changes.

A file is removed once its `kept_until` has passed. Whatever starts to refer to one sets that to infinity, on the
condition that it has all its `parts`: a failover may have lost some, and a sweeper sets them to null.
"""

import io
import os
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from knnd.errors import OutOfSpaceError
from knnd.storage.failures import FormatError
from knnd.storage.format import snapshots
from knnd.storage.format.container import Buffer
from knnd.storage.journal import OutdatedError
from knnd.storage.postgres.link import Link, new_token
from knnd.storage.shared import SupersededError

_BEGIN = """
INSERT INTO knnd_files SELECT %(file)s, id, now() + interval '1 minute' FROM knnd_journals WHERE id = %(journal)s
ON CONFLICT DO NOTHING
"""
_ADD_PART = """
WITH kept AS (
    UPDATE knnd_files SET kept_until = greatest(kept_until, now() + interval '1 minute'), parts = %(number)s + 1
    WHERE id = %(file)s AND parts - %(number)s IN (0, 1) RETURNING 1
), added AS (
    INSERT INTO knnd_parts SELECT %(file)s, %(number)s, %(data)b FROM kept ON CONFLICT DO NOTHING
)
SELECT knnd_require(count(*) > 0) FROM kept
"""
_ABANDON = "UPDATE knnd_files SET kept_until = now() WHERE id = %(file)s"
_READ_PART = """
SELECT (SELECT data FROM knnd_parts WHERE file = id AND number = %(number)s)
FROM knnd_files WHERE id = %(file)s AND parts IS NOT NULL
"""


class File(NamedTuple):
    """A stored stream."""

    id: int | None = None
    size: int = 0
    parts: int | None = None  # Known only to its writer.


def write(link: Link, journal: int, pieces: Iterator[Buffer]) -> File:
    file, size, parts = new_token(), 0, 0
    link.run(_BEGIN, {"file": file, "journal": journal})
    try:
        for block in snapshots.in_blocks(pieces):
            link.run(_ADD_PART, {"file": file, "number": parts, "data": block})
            size, parts = size + len(block), parts + 1
    except OutdatedError:
        raise superseded() from None
    except OutOfSpaceError:
        link.run(_ABANDON, {"file": file})  # It has taken what was left of the disk.
        raise
    return File(file, size, parts)


def read(link: Link, file: File) -> BinaryIO:
    return io.BufferedReader(_Parts(link, file))


def superseded(kind: type[SupersededError] = SupersededError) -> SupersededError:
    return kind("the index was just replaced or dropped by another server; try again")


class _Parts(io.RawIOBase):
    """Reads a file from start to end. Seeking serves only to learn its size beforehand."""

    def __init__(self, link: Link, file: File) -> None:
        self._link, self._file = link, file
        self._number, self._rest = 0, memoryview(b"")
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if not self._rest and self._position < self._file.size:
            if not (rows := self._link.run(_READ_PART, {"file": self._file.id, "number": self._number})):
                raise superseded()
            if rows[0][0] is None:
                raise FormatError("is damaged: a part is missing")
            self._number, self._rest = self._number + 1, memoryview(rows[0][0])
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        self._position += size
        return size
