"""Claiming memory for a request before it is taken, from code that knows the size but not the budget.

Whoever runs the request opens a `scope` with its share of the work space. Outside any scope nothing is counted.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol


class Share(Protocol):
    """The bytes that one request holds. `resize` raises if there is no room for more."""

    size: int

    def resize(self, size: int) -> None: ...


_current: ContextVar[Share | None] = ContextVar("reservation", default=None)


@contextmanager
def scope(share: Share) -> Iterator[None]:
    """What is held inside is given back at the end."""
    previous, before = _current.set(share), share.size
    try:
        yield
    finally:
        share.resize(before)
        _current.reset(previous)


@contextmanager
def temporary() -> Iterator[None]:
    """For one step of a request: what it holds is given back when it ends."""
    share = _current.get()
    before = share.size if share else 0
    try:
        yield
    finally:
        if share:
            share.resize(before)


def hold(size: int) -> None:
    """Claim `size` more bytes, or raise a 503 or a 507. One thread of a request may call this at a time."""
    if share := _current.get():
        share.resize(share.size + size)
