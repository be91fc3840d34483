"""Keeping what was worked out from all of an index's points, for as long as they stay the same."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar

_ENTRIES = 8


class Sized(Protocol):
    """Anything that can tell how much memory it takes."""

    @property
    def nbytes(self) -> int: ...


Value = TypeVar("Value", bound=Sized)


class Memo:
    """The few values last used, all of the newest sequence number asked about. `grew` hears of each new one's size."""

    def __init__(self, grew: Callable[[int], object] = lambda _: None) -> None:
        self._grew, self._lock = grew, threading.Lock()
        self._sequence = 0
        self._values: dict[Hashable, Any] = {}

    @property
    def nbytes(self) -> int:
        with self._lock:
            return sum(value.nbytes for value in self._values.values())

    def drop(self) -> None:
        with self._lock:
            self._values.clear()

    def has(self, sequence: int, key: Hashable) -> bool:
        with self._lock:
            return sequence == self._sequence and key in self._values

    def get(self, sequence: int, key: Hashable, make: Callable[[], Value]) -> Value:
        """The kept value, or else a new one. Callers that ask at once each make their own, so none waits."""
        with self._lock:
            if sequence > self._sequence:
                self._sequence, self._values = sequence, {}
            if sequence == self._sequence and key in self._values:
                self._values[key] = value = self._values.pop(key)
                return value  # type: ignore[no-any-return]
        made = make()
        with self._lock:
            if sequence != self._sequence:
                return made
            self._values[key] = made
            if len(self._values) > _ENTRIES:
                del self._values[next(iter(self._values))]
        self._grew(made.nbytes)
        return made
