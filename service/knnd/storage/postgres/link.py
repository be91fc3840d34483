"""Connections to PostgreSQL, on which no call waits for long.

Each call is one message and one transaction, so a server that is paused or cut off holds no lock. Each can be repeated
safely, and is if its connection breaks.
"""

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import psycopg
from psycopg import errors

from knnd.errors import OutOfSpaceError
from knnd.storage.journal import OutdatedError
from knnd.storage.postgres.address import Address, reason
from knnd.storage.postgres.connection import Connection, Prepared, Result, Rows, Values
from knnd.storage.shared import UnreachableError

logger = logging.getLogger(__name__)

Outcome = TypeVar("Outcome")

_ATTEMPTS = 4
_QUIET_SECONDS = 60.0
_LOOKUP_PAUSES = (0.01, 0.1, 0.5, 0)
_SETUP = """
SET default_transaction_isolation = 'read committed';
SET enable_seqscan = off;  -- A plan that was made for an empty log must serve a long one.
SET jit = off;
SET plan_cache_mode = force_generic_plan;
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
# After a crash, a commit shows before the standbys have it. A transaction that writes waits until they do.
_AFTER_A_WRITE = "WITH written AS (UPDATE knnd_meta SET version = version)"


def new_token() -> int:
    """A number that names one change, file or journal for good."""
    return secrets.randbits(62) + (1 << 62)


class FailureLog:
    """Logs why calls fail, but not again and again. A cause may name hosts and users, so it is not for callers."""

    def __init__(self) -> None:
        self.latest = ""
        self.is_on = False
        self._logged_at: dict[str, float] = {}

    def note(self, what: str, error: Exception) -> None:
        self.latest, now = reason(error), time.monotonic()
        self._logged_at = {cause: at for cause, at in self._logged_at.copy().items() if now - at < _QUIET_SECONDS}
        if self.is_on and self.latest not in self._logged_at:
            self._logged_at[self.latest] = now
            logger.error("%s: %s", what, self.latest)


class Link:
    """Up to `size` connections, made as they are needed. Someone must call `cut_overdue` regularly. Thread-safe."""

    def __init__(self, address: Address, failures: FailureLog, size: int, patience: float) -> None:
        self._address, self._failures, self.patience = address, failures, patience
        self._places = threading.Semaphore(size)
        self._lock = threading.Lock()
        self._open: set[Connection] = set()
        self._idle: list[Connection] = []
        self._is_closed = False

    def run(self, statement: str, values: Values | None = None) -> Rows:
        """Carry out a statement or, if they are separated by semicolons, several. Returns the rows of the first."""
        return self._attempts(lambda connection: connection.run(statement, values))

    def ask(self, statement: Prepared, values: Sequence[bytes]) -> Result:
        return self._attempts(lambda connection: connection.ask(statement, values))

    def lend(self, *statements: Prepared) -> Connection:
        """A connection to keep, with these prepared. It is cut if its `deadline` passes. `discard` it at the end."""

        def prepared(connection: Connection) -> Connection:
            for statement in statements:
                connection.prepare(statement)
            return connection

        return self._attempts(prepared, is_lent=True)

    def commit(self, statement: str | Prepared, values: Values, lookup: str) -> None:
        """Make a change whose statement calls `knnd_require`, and raise `OutdatedError` if that fails.

        If a connection broke on the way, the change may have lost to itself. `lookup` then says whether it is stored:
        true, false, or null if that cannot be told.
        """
        is_in_doubt = False

        def send(connection: Connection) -> None:
            nonlocal is_in_doubt
            try:
                connection.carry_out(statement, values)
            except psycopg.Error as error:
                is_in_doubt |= _is_break(connection, error)
                raise

        try:
            for pause in _LOOKUP_PAUSES:
                try:
                    self._attempts(send)
                    return
                except OutdatedError:
                    if not is_in_doubt or (is_stored := self.run(f"{_AFTER_A_WRITE} {lookup}", values)[0][0]) is False:
                        raise
                if is_stored:
                    return
                time.sleep(pause)
            raise UnreachableError("the connection to the database broke")
        except (UnreachableError, OutOfSpaceError) as error:
            if not is_in_doubt and isinstance(error, OutOfSpaceError):
                raise
            outcome = "the change may or may not have been stored" if is_in_doubt else "nothing was stored"
            raise UnreachableError(f"{error.detail.partition(';')[0]}; {outcome}") from None

    def cut_overdue(self, everything: bool = False) -> None:
        """End the calls that have run out of patience."""
        latest = math.inf if everything else time.monotonic()
        for connection in self._open.copy():
            if connection.deadline < latest:
                connection.cut()

    def discard(self, connection: Connection) -> None:
        self._open.discard(connection)
        connection.close()

    def close(self) -> None:
        self._is_closed = True
        self._close_idle()
        for connection in self._open.copy():
            connection.cut()

    def _attempts(self, work: Callable[[Connection], Outcome], is_lent: bool = False) -> Outcome:
        for _ in range(_ATTEMPTS):
            try:
                with self._connection(is_lent) as connection:
                    return work(connection)
            except errors.SerializationFailure:
                raise OutdatedError from None
            except errors.DiskFull as error:
                self._failures.note("the database's disk is full", error)
                raise OutOfSpaceError("the database's disk is full; nothing was stored", "database_full") from None
            except psycopg.Error as error:
                failure = error
                if not isinstance(error, _BrokenError | errors.DeadlockDetected):
                    break
                self._close_idle()  # They have most likely met the same end.
        what = f"the database {'refused a statement' if failure.sqlstate else 'cannot be reached or is read-only'}"
        if not self._is_closed:
            self._failures.note(what, failure)
        raise UnreachableError(what)

    @contextmanager
    def _connection(self, is_lent: bool) -> Iterator[Connection]:
        if self._is_closed or not self._places.acquire(timeout=self.patience):
            raise psycopg.OperationalError("no connection is free")
        try:
            with self._lock:
                idle = self._idle.pop() if self._idle else None
            self._open.add(connection := idle or Connection(self._address))
            with self._watched(connection, is_lent):
                if not idle:
                    connection.run(_SETUP)
                yield connection
        finally:
            self._places.release()

    @contextmanager
    def _watched(self, connection: Connection, is_lent: bool) -> Iterator[None]:
        connection.deadline = time.monotonic() + self.patience
        is_sound = False
        try:
            yield
            is_sound = True
        except psycopg.Error as error:
            is_sound = isinstance(error, errors.SerializationFailure)
            if connection.was_cut:
                raise psycopg.OperationalError("it gave no answer in time") from None
            if _is_break(connection, error):
                raise _BrokenError(reason(error)) from None
            raise
        finally:
            connection.deadline = math.inf
            with self._lock:
                if not is_sound or connection.was_cut or self._is_closed:
                    self.discard(connection)
                elif not is_lent:
                    self._idle.append(connection)

    def _close_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for connection in idle:
            self.discard(connection)


class _BrokenError(psycopg.OperationalError):
    """The connection ended, before or after its statement took effect."""


def _is_break(connection: Connection, error: psycopg.Error) -> bool:
    return connection.is_broken or (error.sqlstate or "08").startswith(("08", "57P"))
