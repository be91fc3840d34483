"""One connection to PostgreSQL, which another thread can cut."""

import math
import os
import re
import socket
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import errors, pq

from knnd.storage.postgres.address import Address

Rows = list[tuple[Any, ...]]
Values = Mapping[str, Any]
Result = pq.abc.PGresult

_BINARY = int(pq.Format.BINARY)
_FAILED = int(pq.ExecStatus.FATAL_ERROR)


class Prepared:
    """A frequent statement that goes straight to libpq, since the driver's cursors cost more than it does.

    `%(name)s` stands for a bigint, and `%(name)b` for bytes. Results are binary.
    """

    def __init__(self, name: str, text: str) -> None:
        self._places = list(dict.fromkeys(re.findall(r"%\((\w+)\)([sb])", text)))
        for number, (key, kind) in enumerate(self._places, 1):
            text = text.replace(f"%({key}){kind}", f"${number}::{'bytea' if kind == 'b' else 'bigint'}")
        self.name, self.text = name.encode(), text.encode()

    def bound(self, values: Values) -> list[Any]:
        """The values of its named places, in binary."""
        found = [values[key] for key, _ in self._places]
        return [each.to_bytes(8, signed=True) if isinstance(each, int) else each for each in found]


class Connection:
    """For one thread at a time, but for `cut`. Its methods raise the driver's errors."""

    def __init__(self, address: Address) -> None:
        self._driver = psycopg.connect(autocommit=True, **address.options)
        self._libpq = self._driver.pgconn
        self._socket = socket.socket(fileno=os.dup(self._driver.fileno()))  # It stays valid if libpq closes its own.
        self._closing = threading.Lock()
        self._prepared: set[bytes] = set()
        self._result: Result | None = None
        self.deadline = math.inf  # Of the call under way.
        self.was_cut = False

    @property
    def is_broken(self) -> bool:
        return self._driver.closed

    def fileno(self) -> int:
        return self._socket.fileno()

    def run(self, statement: str, values: Values | None = None) -> Rows:
        # Only a message whose values are bound by the client may hold several statements.
        cursor = psycopg.ClientCursor(self._driver) if ";" in statement else self._driver.cursor(binary=True)
        cursor.execute(statement, values)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def prepare(self, statement: Prepared) -> None:
        if statement.name not in self._prepared:
            _checked(self._libpq.prepare(statement.name, statement.text))
            self._prepared.add(statement.name)

    def carry_out(self, statement: str | Prepared, values: Values) -> None:
        if isinstance(statement, str):
            self.run(statement, values)
        else:
            self.prepare(statement)
            bound = statement.bound(values)
            _checked(self._libpq.exec_prepared(statement.name, bound, [_BINARY] * len(bound)))

    def ask(self, statement: Prepared, values: Sequence[bytes]) -> Result:
        self.prepare(statement)
        return _checked(self._libpq.exec_prepared(statement.name, values, None, _BINARY))

    def send(self, statement: Prepared, values: Sequence[bytes]) -> None:
        """Start a short statement that has been prepared. Never blocks."""
        self._libpq.send_query_prepared(statement.name, values, None, _BINARY)
        if self._libpq.flush():
            raise psycopg.OperationalError("the database takes no input")

    def receive(self) -> Result | None:
        """The result of `send`, if all of it has come. Call when the socket is readable. Never blocks."""
        libpq = self._libpq
        libpq.consume_input()
        while not libpq.is_busy():
            if (result := libpq.get_result()) is None:
                result, self._result = self._result, None
                return result
            self._result = _checked(result)
        return None

    def cut(self) -> None:
        """Make the call under way fail, and any later one."""
        with self._closing, suppress(OSError):
            self.was_cut = True
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._closing:
            self._driver.close()
            self._socket.close()


def _checked(result: Result) -> Result:
    if result.status == _FAILED:
        raise errors.error_from_result(result)
    return result
