"""`knnd.open`: the engine in this process, with the methods of `Client` and no server."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Unpack, cast

import numpy as np
import orjson
from numpy.typing import ArrayLike
from pydantic import ByteSize, Field

from knnd.client import columns, files
from knnd.client.calls import Call, Progress, as_json, json_body
from knnd.client.methods import BlockingMethods
from knnd.client.types import BatchQueryOptions, BatchResult, QueryOptions, QueryResult
from knnd.engine import answers, planner
from knnd.engine.answers import COLUMN_TYPES, NeighborList, StoredMetadata, StoredVectors
from knnd.engine.database import Database
from knnd.engine.idempotency import Attempt
from knnd.engine.operations import searches
from knnd.engine.plans import Target
from knnd.errors import InvalidInputError, KnndError, UnavailableError
from knnd.model import limits, operations
from knnd.model.arrays import Floats
from knnd.model.fields import Request
from knnd.model.validation import validated
from knnd.resources import threads
from knnd.storage.failures import explained_failures
from knnd.store.points import Field as FieldValues
from knnd.store.protocol import View
from knnd.store.texts import Texts

_OPERATIONS = {operation.name: operation for operation in operations.ALL}
_PLAIN = frozenset({int, float, str, bool})
_TO_CONVERT = COLUMN_TYPES | {orjson.Fragment}
# Arrays that the engine takes as they are: the field, its number of axes, and its kinds of value.
_ARRAYS = {
    ("vector", 1, "f"),
    ("vector", 1, "d"),
    ("vectors", 2, "f"),
    ("vectors", 2, "d"),
    ("ids", 1, "l"),
    ("radius", 1, "d"),
}
_Search = Callable[[View, Floats, int | None], Any]


class _Options(Request):
    memory_limit: ByteSize | None = None
    threads: int | None = Field(None, ge=1, le=1_024)


class LocalClient(BlockingMethods):
    """The engine in this process. It has the methods, results and errors of `Client`, and threads may share one."""

    chunk_bytes = None

    def __init__(self, database: Database) -> None:
        self._database: Database | None = database

    def close(self) -> None:
        """Free the indexes and, if there is one, the data directory."""
        database, self._database = self._database, None
        if database:
            database.close()

    def query(self, name: str, vector: ArrayLike | None = None, **options: Unpack[QueryOptions]) -> QueryResult:
        """The neighbours of one vector, or of the stored point `id`, nearest first."""
        answer: QueryResult | None = self._short_cut(searches.nearest, name, vector, 1, options)
        return answer or super().query(name, vector, **options)

    def query_batch(
        self,
        name: str,
        vectors: ArrayLike | None = None,
        *,
        progress: Progress | None = None,
        **options: Unpack[BatchQueryOptions],
    ) -> BatchResult:
        """The neighbours of each row, as arrays of shape (rows, k); with `radius`, as an array for each row."""
        answer: BatchResult | None = None if progress else self._short_cut(_nearest_batch, name, vectors, 2, options)
        return answer or super().query_batch(name, vectors, progress=progress, **options)

    def _short_cut(self, search: _Search, name: str, queries: Any, axes: int, options: Mapping[str, Any]) -> Any:
        """Search at once for an array of floats with no option but k, as planning costs more than a small search."""
        k, database = options.get("k"), self._database
        is_plain = not options or (len(options) == 1 and type(k) is int and 0 < k <= limits.K)
        if (
            is_plain
            and database
            and type(queries) is np.ndarray
            and queries.ndim == axes
            and queries.dtype.char in "fd"
        ):
            try:
                return search(database.get(database.aliases.resolved(name)).view, queries, k)
            except KnndError:
                pass  # The general way words the error as the other doors do.
        return None

    async def send(self, call: Call) -> Any:
        try:
            return self._carry_out(call)
        except InvalidInputError:
            for name, value in call.fields.items():  # What JSON cannot hold is refused in the words of `Client`.
                if type(value) in _PLAIN or (name == "vector" and value is not None):
                    as_json(name, value)
            raise

    def _carry_out(self, call: Call) -> Any:
        operation = _OPERATIONS[call.operation.name]
        if self._database is None:
            raise UnavailableError("this database has been closed", "closed")
        target = Target(self._database, call.name, call.id)
        if call.idempotency_key is not None:
            target.attempt = Attempt.of(call.idempotency_key, operation.name, call.id, json_body(call.fields))
        fields = {
            name: value if type(value) in _PLAIN else _as_request_value(name, value)
            for name, value in call.fields.items()
            if value is not None
        }
        request = validated(operation.request, fields, strict=None if operation.has_body else False)
        if operation.file == "upload":
            planner.check_upload(operation, target, request)
            with _at_a_path(self._database, call) as target.file:
                return planner.plan(operation, target, request).run()[0]
        [answer] = planner.plan(operation, target, request).run()
        if operation.file == "download":
            return _save(answer["content"], call)
        if _TO_CONVERT.isdisjoint(map(type, answer.values())):
            return answer
        return {name: _as_result_value(value) for name, value in answers.flattened(answer).items()}


def open(path: str | os.PathLike[str] | None = None, **options: Any) -> LocalClient:
    """Open the engine in this process, to be closed with `close` or by a `with` block.

    Without a path its indexes live in memory. With one, they are in that data directory, as durable as a server's and
    under the same lock. The options are `memory_limit` (none by default) and `threads`, which holds for the process.
    """
    given = validated(_Options, options, "option", strict=False)
    if given.threads:
        threads.set_threads(given.threads)
    database = Database(None if path is None else Path(path), given.memory_limit)
    try:
        database.load()
    except BaseException:
        database.close()
        raise
    return LocalClient(database)


def _nearest_batch(view: View, vectors: Floats, k: int | None) -> dict[str, Any] | None:
    offsets, distances, points, exact = searches.nearest_of_each(view, vectors, k)
    if not len(distances):
        return None  # The general way knows the kinds of empty columns.
    flat = {"ids": columns.read(_as_result_value(points.ids)), "distances": distances}
    return columns.by_query(flat, offsets[1:] - offsets[:-1], ragged=False) | {"exact": exact}


def _as_request_value(name: str, value: Any) -> Any:
    """A value as a server would get it, so that both read it alike."""
    if type(value) is np.ndarray and (name, value.ndim, value.dtype.char) in _ARRAYS:
        return value
    return orjson.loads(as_json(name, value))


def _as_result_value(value: Any) -> Any:
    match value:
        case Texts() | FieldValues():
            return value.tolist()
        case StoredVectors():
            return value.rows(0, len(value.ids))
        case StoredMetadata():
            return value.rows(0, len(value.ids)).parsed()
        case NeighborList():
            return orjson.loads(value.json(0, len(value.span)))
        case orjson.Fragment():
            return orjson.loads(orjson.dumps(value))
    return value


@contextmanager
def _at_a_path(database: Database, call: Call) -> Iterator[Path]:
    """The file of an upload as a plain one, which can be read more than once."""
    assert call.file is not None
    with files.reading(call.file) as source, database.scratch_file() as path:
        if isinstance(call.file, str | os.PathLike) and Path(call.file).is_file():
            path = Path(call.file).absolute()
        else:
            with explained_failures(), path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        yield path
        if call.progress:
            call.progress(path.stat().st_size, path.stat().st_size)


def _save(blocks: Iterator[bytes], call: Call) -> None:
    size = 0
    for block in blocks:
        cast("IO[bytes]", call.file).write(block)
        size += len(block)
        if call.progress:
            call.progress(size, None)
