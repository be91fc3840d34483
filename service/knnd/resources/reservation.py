"""Memory that requests hold for a while: bodies, answers, imports and the work of filters.

Whoever runs a request opens a `scope` with its `Reservation`. Code that knows a size but not the budget then claims
it with `hold` before it allocates. Outside any scope nothing is counted.
"""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

from knnd.errors import OutOfSpaceError, UnavailableError

SMALL_BYTES = 64 << 10  # Never refused, so that small reads and deletes always go on.
_ALONE_BYTES = 4 << 20  # While others hold less than this, waiting for them would gain nothing.
_ALWAYS_ALONE_BYTES = 128 << 20  # What an import needs: one request may have this, however large the process is.
_UNTAKEN_SHARE = 0.5  # Of what others hold: they may not have allocated it yet.
_MARGIN = 64 << 20  # For what grows without a claim.


class WorkSpace:
    """The bytes that all requests under way share. Nothing here waits, so the event loop may use it."""

    def __init__(self, capacity: int | None) -> None:
        self.capacity = capacity
        self.used = 0
        self.was_crowded = False  # Set by each 503.
        self.measure_free: Callable[[], int] | None = None  # How much more the process may take, as the system sees it.
        self._lock = threading.RLock()  # A garbage collection may end an abandoned generator that holds some.

    @property
    def is_overfull(self) -> bool:
        return self.capacity is not None and self.used > self.capacity

    def exchange(self, held: int, wanted: int) -> None:
        """Hold `wanted` bytes instead of `held`, or raise and change nothing."""
        with self._lock:
            if self.capacity is not None and wanted > max(held, SMALL_BYTES):
                self._require(held, wanted, self.capacity)
            self.used += wanted - held

    def _require(self, held: int, wanted: int, capacity: int) -> None:
        """Refuse a claim that does not fit: with a 503 if it could later, and otherwise with a 507.

        Claims are estimates, and libraries and allocators take memory too, so the process's real size counts as well.
        """
        others, most = self.used - held, capacity
        fits = others + wanted <= capacity
        if self.measure_free and fits and others >= _ALONE_BYTES:
            fits = wanted - held + _UNTAKEN_SHARE * others + _MARGIN <= self.measure_free()
        elif self.measure_free and fits and wanted > _ALWAYS_ALONE_BYTES:
            most = max(_ALWAYS_ALONE_BYTES, held + self.measure_free())
        if wanted > most:
            problem = f"this needs about {wanted:,} bytes of memory, and the memory limit leaves requests {most:,}"
            raise OutOfSpaceError(f"{problem}; split it, or raise the limit", "out_of_memory")
        if not fits:
            self.was_crowded = True
            problem = "other requests are using the memory that this one needs; try again shortly"
            raise UnavailableError(problem, "overloaded")

    def impose(self, size: int) -> None:
        """Hold bytes whether or not they fit."""
        with self._lock:
            self.used += size

    def hold_until_freed(self, leftover: object, size: int) -> None:
        """Count memory that is taken already, for as long as anyone refers to `leftover`."""
        if self.capacity is not None and size > SMALL_BYTES:
            self.impose(size)
            weakref.finalize(leftover, self.exchange, size, 0)


class Reservation:
    """One request's share of the work space. It is held from its making until `release`, or the end of a `with`."""

    __slots__ = ("_space", "size")

    def __init__(self, space: WorkSpace, size: int) -> None:
        self._space, self.size = space, 0
        self.resize(size)

    def resize(self, size: int) -> None:
        """Hold `size` bytes in all. Shrinking never fails, and after a refusal the old size is still held."""
        if size != self.size:
            self._space.exchange(self.size, size)
            self.size = size

    def release(self) -> None:
        self.resize(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


_current: ContextVar[Reservation | None] = ContextVar("reservation", default=None)


@contextmanager
def scope(reservation: Reservation) -> Iterator[None]:
    """Let `hold` add to this reservation. What is held inside is given back at the end."""
    previous, before = _current.set(reservation), reservation.size
    try:
        yield
    finally:
        reservation.resize(before)
        _current.reset(previous)


@contextmanager
def temporary() -> Iterator[None]:
    """Give back, when one step of a request ends, what that step held."""
    reservation = _current.get()
    before = reservation.size if reservation else 0
    try:
        yield
    finally:
        if reservation:
            reservation.resize(before)


def hold(size: int) -> None:
    """Claim `size` more bytes, or raise a 503 or a 507. One thread of a request may call this at a time."""
    if reservation := _current.get():
        reservation.resize(reservation.size + size)
