"""The idempotency keys that let a client send any write again.

Each key in use belongs to one write at a time, and counts its turns. So a server remembers only as many writes of this
process as were ever under way at once.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_idle: list[tuple[str, int]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


@contextmanager
def next_key() -> Iterator[str]:
    """A key that no other write has, or will have."""
    try:
        key, turn = _idle.pop()
    except IndexError:
        key, turn = os.urandom(16).hex(), 0
    try:
        yield f"{key};turn={turn}"
    finally:
        _idle.append((key, turn + 1))
