"""Stopping work that nobody waits for any more.

Whoever starts the work runs it in the `scope` of a token. Long loops call `check` between their steps, and only
where stopping leaves nothing half done: never once a write is on its way to the log.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from knnd.errors import KnndError


class CancelledError(KnndError):
    """The caller no longer waits for the answer."""

    status, title, code = 499, "Cancelled", "cancelled"


class Token:
    """Says whether one piece of work should stop. Any thread may cancel it."""

    def __init__(self) -> None:
        self.cancelled = False
        self._checks: list[Callable[[], object]] = []

    def cancel(self) -> None:
        self.cancelled = True

    def also(self, check: Callable[[], object]) -> None:
        """Add a cause to stop: `check` raises the error that the work ends with. It must be quick."""
        self._checks.append(check)

    def check(self) -> None:
        if self.cancelled:
            raise CancelledError("the request was cancelled")
        for check in self._checks:
            check()


_current: ContextVar[Token | None] = ContextVar("cancellation", default=None)


@contextmanager
def scope(token: Token | None) -> Iterator[None]:
    """Let `token` govern the work inside, on the pool's threads too. With None, nothing stops that work."""
    previous = _current.set(token)
    try:
        yield
    finally:
        _current.reset(previous)


def current() -> Token | None:
    """The token that governs this work, if any."""
    return _current.get()


def check() -> None:
    """Raise if the current work should stop. Outside any scope this does nothing."""
    if token := _current.get():
        token.check()
