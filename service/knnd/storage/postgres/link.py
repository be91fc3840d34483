"""Connections to PostgreSQL, on which no call waits for long.

Each call is one message and one transaction, so a server that is paused or cut off holds no lock. Each can be repeated
safely, and is if its connection breaks.
"""

import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg import errors, pq

from knnd.errors import OutOfSpaceError
from knnd.storage.journal import OutdatedError
from knnd.storage.postgres.address import Address, reason
from knnd.storage.shared import UnreachableError

logger = logging.getLogger(__name__)

Rows = list[tuple[Any, ...]]
Outcome = TypeVar("Outcome")
Values = Mapping[str, Any]
_Connection = psycopg.Connection[tuple[Any, ...]]

_ATTEMPTS = 4
_LOOKUP_PAUSES = (0.01, 0.1, 0.5, 0)
_SETUP = """
SET default_transaction_isolation = 'read committed';
SET enable_seqscan = off;  -- A plan that was made for an empty log must serve a long one.
SET jit = off;
SET plan_cache_mode = force_generic_plan;
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


def new_token() -> int:
    """A number that names one change, file or journal for good."""
    return secrets.randbits(62) + (1 << 62)


class Link:
    """Up to `size` connections, made as they are needed. Someone must call `cut_overdue` regularly. Thread-safe."""

    def __init__(self, address: Address, size: int, patience: float) -> None:
        self._address, self._patience = address, patience
        self._places = threading.Semaphore(size)
        self._lock = threading.Lock()
        self._idle: list[_Connection] = []
        self._busy: dict[_Connection, tuple[float, socket.socket]] = {}
        self._sockets: dict[_Connection, socket.socket] = {}  # Duplicates, which stay valid if libpq closes its own.
        self._prepared: dict[_Connection, set[bytes]] = {}
        self.is_closed = False
        self.problem = ""  # The latest failure. It may name hosts and users, so it is not for callers.

    def run(self, statement: str, values: Values | None = None) -> Rows:
        """Carry out a statement or, if they are separated by semicolons, several. Returns the rows of the first."""
        return self._attempts(partial(_execute, statement, values), [])

    def numbers(self, name: bytes, statement: bytes, *values: bytes) -> list[list[int]]:
        """Ask for integers, with null as 0, by a statement that is prepared under `name`.

        Every request waits for this. Unlike the driver's cursors, it needs the GIL back only once.
        """

        def ask(connection: _Connection) -> list[list[int]]:
            if name not in (prepared := self._prepared.setdefault(connection, set())):
                _check(connection.pgconn.prepare(name, statement))
                prepared.add(name)
            _check(result := connection.pgconn.exec_prepared(name, values))
            columns = range(result.nfields)
            return [[int(result.get_value(row, column) or 0) for column in columns] for row in range(result.ntuples)]

        return self._attempts(ask, [])

    def commit(self, statement: str, values: Values, lookup: str) -> None:
        """Make a change whose statement calls `knnd_require`, and raise `OutdatedError` if that fails.

        If a connection broke on the way, the change may have lost to itself. `lookup` then says whether it is stored:
        true, false, or null if that cannot be told.
        """
        broken: list[bool] = []
        try:
            for pause in _LOOKUP_PAUSES:
                try:
                    self._attempts(partial(_execute, statement, values), broken)
                    return
                except OutdatedError:
                    if not broken or (is_stored := self.run(lookup, values)[0][0]) is False:
                        raise
                if is_stored:
                    return
                time.sleep(pause)
            raise UnreachableError("the connection to the database broke")
        except UnreachableError as error:
            raise UnreachableError(f"{error.detail}; the change may or may not have been stored") from None

    def cut_overdue(self, everything: bool = False) -> None:
        """End the calls that have run out of patience."""
        with self._lock:
            for connection, (deadline, duplicate) in list(self._busy.items()):
                if everything or deadline < time.monotonic():
                    del self._busy[connection]
                    with suppress(OSError):
                        duplicate.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.is_closed = True
        self.cut_overdue(everything=True)
        self._close_idle()

    def _attempts(self, work: Callable[[_Connection], Outcome], broken: list[bool]) -> Outcome:
        for _ in range(_ATTEMPTS):
            try:
                return self._attempt(work)
            except _BrokenError:
                broken.append(True)
                self._close_idle()  # They have most likely met the same end.
            except errors.DeadlockDetected:
                continue
            except errors.SerializationFailure:
                raise OutdatedError from None
            except psycopg.Error as error:
                self.problem = reason(error)
                if isinstance(error, errors.DiskFull) and not broken:
                    raise OutOfSpaceError("the database's disk is full; nothing was stored", "database_full") from None
                if error.sqlstate:
                    logger.error("the database refused a statement: %s", self.problem)
                    raise UnreachableError("the database refused a statement; see the server's log") from None
                break
        raise UnreachableError("the database cannot be reached")

    def _attempt(self, work: Callable[[_Connection], Outcome]) -> Outcome:
        if self.is_closed or not self._places.acquire(timeout=self._patience):
            raise psycopg.OperationalError("no connection is free")
        try:
            with self._lock:
                idle = self._idle.pop() if self._idle else None
            with self._watched(connection := idle or self._connect()):
                if not idle:
                    connection.execute(_SETUP)
                return work(connection)
        finally:
            self._places.release()

    def _connect(self) -> _Connection:
        connection = psycopg.connect(autocommit=True, **self._address.options)
        self._sockets[connection] = socket.socket(fileno=os.dup(connection.fileno()))
        return connection

    @contextmanager
    def _watched(self, connection: _Connection) -> Iterator[None]:
        with self._lock:
            self._busy[connection] = time.monotonic() + self._patience, self._sockets[connection]
        is_sound = False
        try:
            yield
            is_sound = True
        except psycopg.Error as error:
            is_sound = isinstance(error, errors.SerializationFailure)
            if connection not in self._busy:
                raise psycopg.OperationalError("it gave no answer in time") from None
            if connection.closed or (error.sqlstate or "08").startswith(("08", "57P")):
                self.problem = reason(error)
                raise _BrokenError from None
            raise
        finally:
            with self._lock:
                if is_kept := bool(self._busy.pop(connection, None)) and is_sound and not self.is_closed:
                    self._idle.append(connection)
            if not is_kept:
                self._discard(connection)

    def _close_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for connection in idle:
            self._discard(connection)

    def _discard(self, connection: _Connection) -> None:
        connection.close()
        self._sockets.pop(connection).close()
        self._prepared.pop(connection, None)


class _BrokenError(Exception):
    """The connection ended, before or after its statement took effect."""


def _check(result: pq.abc.PGresult) -> None:
    if result.status == pq.ExecStatus.FATAL_ERROR:
        raise errors.error_from_result(result)


def _execute(statement: str, values: Values | None, connection: _Connection) -> Rows:
    # Only a message whose values are bound by the client may hold several statements.
    cursor = psycopg.ClientCursor(connection) if ";" in statement else connection.cursor(binary=True)
    cursor.execute(statement, values)
    return cursor.fetchall() if cursor.rownumber is not None else []
