"""Failures to store or to read something, and the errors that callers are shown for them."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from knnd.errors import OutOfSpaceError, UnavailableError

DISK_ERRORS = (OSError, sqlite3.Error)


class FormatError(Exception):
    """Bytes are damaged, or in another format. The message completes a sentence that starts with a file's name."""


@contextmanager
def naming_file_in_errors(path: Path) -> Iterator[None]:
    """Report a failure to read an index's file under that file's name within the data directory."""
    try:
        yield
    except (FormatError, OSError, sqlite3.Error, UnicodeDecodeError) as error:
        problem = error if isinstance(error, FormatError) else f"cannot be read ({reason(error)})"
        raise UnavailableError(f"{Path(*path.parts[-3:])} {problem}", "damaged") from error


@contextmanager
def explained_failures() -> Iterator[None]:
    """Turn a failure to store something into the error that a caller is shown."""
    try:
        yield
    except MemoryError:
        raise OutOfSpaceError("the server is out of memory; nothing was stored", "out_of_memory") from None
    except DISK_ERRORS as error:
        if is_full(error):
            raise OutOfSpaceError("the disk is full; nothing was stored", "disk_full") from error
        problem = f"the disk failed ({reason(error)}); the change may or may not have been stored"
        raise UnavailableError(problem, "disk_error") from error


def reason(error: Exception) -> str:
    """What went wrong, without the absolute path that an OSError would show."""
    return getattr(error, "strerror", None) or str(error)


def is_full(error: Exception) -> bool:
    """Whether a full disk is the cause, explained or not."""
    if isinstance(error, OutOfSpaceError):
        return error.code == "disk_full"
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
