"""Taking turns among the processes that share a cache, so that they do not all compile the same."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_POLL_SECONDS = 0.01


def make_private_folder(folder: Path) -> None:
    """Make a folder of the cache, and the cache itself. Kernels are code, so nobody else may write there."""
    for each in (folder.parent, folder):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)


@contextmanager
def turn(lock: Path, patience: float = 0) -> Iterator[bool]:
    """Hold the lock during the block if it can be had within `patience` seconds, and tell whether it could."""
    with ExitStack() as held:
        has_turn, deadline = False, time.monotonic() + patience
        with suppress(OSError):
            make_private_folder(lock.parent)
            file = held.enter_context(lock.open("ab"))
            while not (has_turn := _try_to_lock(file.fileno())) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        yield has_turn


def _try_to_lock(descriptor: int) -> bool:
    if sys.platform == "win32":  # Only the estimators could run there.
        return True
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
