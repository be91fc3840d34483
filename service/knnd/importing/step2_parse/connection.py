"""A DuckDB connection that can read one file and nothing else."""

import glob
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from knnd.errors import InvalidInputError, KnndError
from knnd.importing.allowance import Allowance, ReaderOutOfMemoryError
from knnd.resources import cancellation

Connection = duckdb.DuckDBPyConnection

_WATCH_SECONDS = 0.1


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def file_literal(path: Path) -> str:
    """DuckDB would expand *, ? and [ in a path."""
    return literal(glob.escape(str(path)))


def read_csv_sql(path: Path, columns: Sequence[str], delimiter: str, quote: str, **numbers: int) -> str:
    """A decoded file as columns of text, with all of DuckDB's guessing turned off. `numbers` are further options."""
    types = ", ".join(f"{name}: 'VARCHAR'" for name in columns)
    return (
        f"read_csv({file_literal(path)}, columns = {{{types}}}, delim = {literal(delimiter)}, "
        f"quote = {literal(quote)}, escape = {literal(quote)}, auto_detect = false, header = false, comment = '', "
        r"compression = 'none', new_line = '\n', hive_partitioning = false"
        f"{''.join(f', {name} = {number}' for name, number in numbers.items())})"
    )


@contextmanager
def connected(path: Path, kind: str, allowance: Allowance) -> Iterator[Connection]:
    """DuckDB's errors inside the block become ours. `kind` says what the file should be."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "enable_external_file_cache": False,
        "python_enable_replacements": False,
        "temp_directory": "",
        "threads": allowance.threads,
        **({"memory_limit": f"{allowance.reader_bytes}B"} if allowance.reader_bytes else {}),
    }
    try:
        with duckdb.connect(config=config) as connection, interruptible(connection):
            connection.execute(
                f"SET allowed_paths = [{literal(str(path))}, {file_literal(path)}];"
                "SET enable_external_access = false; SET enable_progress_bar = false;"
                "SET enable_caching_operators = false;"  # Or a filter would gather 2,048 rows, however long they are.
                "SET arrow_large_buffer_size = true; SET TimeZone = 'UTC'; SET lock_configuration = true"
            )
            yield connection
    except duckdb.Error as error:
        cancellation.check()
        if isinstance(error, duckdb.OutOfMemoryException):
            raise ReaderOutOfMemoryError from None
        reason = str(error).replace(glob.escape(str(path)), str(path)).replace(str(path), "...").splitlines()[0]
        raise InvalidInputError(f"the file cannot be read as {kind}: {reason[:300]}", "invalid_file") from None


@contextmanager
def interruptible(connection: Connection) -> Iterator[None]:
    """End the connection's queries once the current work is cancelled, since one may take minutes."""
    token, ended = cancellation.current() or cancellation.Token(), threading.Event()

    def watch() -> None:
        while not ended.wait(_WATCH_SECONDS):
            try:
                token.check()
            except KnndError:
                connection.interrupt()

    watcher = threading.Thread(target=watch, name="knnd-import-watch", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
