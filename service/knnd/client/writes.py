"""A write of any size, as one request after another."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from knnd.client import columns, errors, operations
from knnd.client.calls import Call, Progress, json_body
from knnd.client.columns import Column
from knnd.client.door import Door
from knnd.client.types import Written
from knnd.errors import InvalidInputError, KnndError

_SAMPLE_ROWS = 64
_FILL = 0.9  # Of `chunk_bytes`, since later rows may be longer than those measured.


async def write(door: Door, name: str, fields: Mapping[str, Any], progress: Progress | None) -> Written:
    given = columns.given(fields)
    total = len(next(iter(given.values())))
    stored, ids = 0, []
    try:
        for rows, body in _bodies(fields, given, total, door.chunk_bytes) if door.chunk_bytes else [(total, None)]:
            if stored == 0 and rows < total and "ids" in given:
                _refuse_repeated(given["ids"])
            call = Call(operations.WRITE_VECTORS, name, {**fields, **given}, repeatable="ids" in given, body=body)
            answer = await door.call(call)
            ids.append(answer["ids"])
            stored += rows
            if progress:
                progress(stored, total)
    except KnndError as error:
        if not stored:
            raise
        error.renumber_rows(stored)
        partial = errors.PartialWriteError((*error.parts, f"; the first {stored} of {total} rows were stored"))
        partial.stored, partial.status = stored, error.status
        raise partial from error
    return {"ids": columns.joined(ids).copy(), "count": answer["count"]}  # In process, they may be the caller's own.


def _bodies(
    fields: Mapping[str, Any], given: Mapping[str, Column], total: int, limit: int
) -> Iterator[tuple[int, bytes]]:
    """Each request's number of rows and body. Each body's size sets the rows of the next."""

    def body_of(rows: range) -> bytes:
        return json_body({**fields, **columns.sliced(given, rows)})

    def fitting(rows: int, body: bytes) -> int:
        return max(1, int(rows * limit * _FILL / len(body)))

    start, rows = 0, total
    if total > 16 * _SAMPLE_ROWS:
        estimate = fitting(_SAMPLE_ROWS, body_of(range(0, total, total // _SAMPLE_ROWS)))
        rows = total if total <= 2 * estimate else estimate  # What may fit is tried whole, to keep it atomic.
    while True:
        rows = min(rows, total - start)
        body = body_of(range(start, start + rows))
        if len(body) <= limit or rows <= 1:
            yield rows, body
            start += rows
            if start == total:
                return
        rows = fitting(rows, body)


def _refuse_repeated(ids: Column) -> None:
    """Refuse an id that is given twice, which the server would miss across requests."""
    values = ids.tolist() if isinstance(ids, np.ndarray) else ids
    if len(set(values)) < len(values):
        raise InvalidInputError(f"ids holds {Counter(values).most_common(1)[0][0]!r} more than once", "duplicate_id")
