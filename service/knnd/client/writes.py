"""A write of any size, as one request after another."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import Any, cast

import numpy as np

from knnd.client import columns, errors, operations
from knnd.client.calls import Call, Progress, json_body
from knnd.client.columns import Column
from knnd.client.door import Door
from knnd.client.types import Written
from knnd.errors import InvalidInputError, KnndError, TooLargeError
from knnd.model import limits
from knnd.model.names import spellings

_LISTS = ("ids", "skipped")
_SAMPLE_ROWS = 64
_FILL = 0.9  # Of `chunk_bytes`, since later rows may be longer than those measured.


async def write(
    door: Door, name: str, fields: Mapping[str, Any], progress: Progress | None, key: str | None = None
) -> Written:
    if fields.get("if_") is not None and fields.get("if") is not None:
        raise InvalidInputError("give if_ or if, not both")
    fields = {"if" if field == "if_" else field: value for field, value in fields.items() if value is not None}
    given = columns.given(fields)
    total = len(next(iter(given.values())))
    stored, answers = 0, []
    try:
        for rows, body in _requests(fields, given, total, door.chunk_bytes):
            if stored == 0 and rows < total:
                _refuse_repeated(await _ids_of(door, name, given))
            own_key = _key_of_part(key, stored) if key and stored else key
            call = Call(operations.WRITE_VECTORS, name, {**fields, **given}, idempotency_key=own_key, body=body)
            answers.append(await door.call(call))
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
    lists = {field: columns.joined([each[field] for each in answers]) for field in _LISTS if field in answers[0]}
    dtype = max(lists.values(), key=len).dtype  # JSON gives an empty list none.
    copies = {field: ids.astype(dtype) for field, ids in lists.items()}  # In process, they may be the caller's own.
    return cast("Written", answers[-1] | copies)


def _key_of_part(key: str, first_row: int) -> str:
    return f"{sha256(key.encode()).hexdigest()}/{first_row}"


def _requests(
    fields: Mapping[str, Any], given: Mapping[str, Column], total: int, chunk_bytes: int | None
) -> Iterable[tuple[int, bytes | None]]:
    """Each request's number of rows and body. A write that would mean something else in parts stays whole."""
    if not chunk_bytes:
        return [(total, None)]
    may_fail = fields.get("on_conflict") != "skip" and not fields.keys().isdisjoint(("only", "if", "if_newer"))
    if not may_fail and "replace" not in fields:
        return _bodies(fields, given, total, chunk_bytes)
    if len(body := json_body({**fields, **given})) > limits.JSON_BODY_BYTES:
        raise TooLargeError(
            "a write with replace, or with a condition that can fail it, is one request; this one has "
            f"{len(body):,} bytes, and the limit is {limits.JSON_BODY_BYTES:,}. Nothing was stored"
        )
    return [(total, body)]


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


async def _ids_of(door: Door, name: str, given: Mapping[str, Column]) -> Column:
    """The ids that were given, or else those that the records hold in the index's id column."""
    if "ids" in given or "records" not in given:
        return given.get("ids", ())
    records = [record for record in given["records"] if isinstance(record, dict)]
    id_column = (await door.call(Call(operations.DESCRIBE_INDEX, name)))["id_column"]
    keys = spellings(id_column, set().union(*records)) if id_column else []
    return [record[key] for key in keys for record in records if record.get(key) is not None]


def _refuse_repeated(ids: Column) -> None:
    """Refuse an id that is given twice, which the server would miss across requests."""
    values = ids.tolist() if isinstance(ids, np.ndarray) else ids
    if len(set(values)) < len(values):
        raise InvalidInputError(f"ids holds {Counter(values).most_common(1)[0][0]!r} more than once", "duplicate_id")
