"""A DuckDB connection that can read one file and nothing else."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from knnd.algorithms import pool
from knnd.errors import InvalidInputError, OutOfSpaceError

Connection = duckdb.DuckDBPyConnection


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def file_literal(path: Path) -> str:
    """DuckDB would expand *, ? and [ in a path."""
    return literal(glob.escape(str(path)))


@contextmanager
def connected(path: Path, kind: str) -> Iterator[Connection]:
    """DuckDB's errors inside the block become ours. `kind` says what the file should be."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": "",
        "threads": pool.thread_count(),
    }
    try:
        with duckdb.connect(config=config) as connection:
            connection.execute(
                f"SET allowed_paths = [{literal(str(path))}, {file_literal(path)}];"
                "SET enable_external_access = false; SET enable_progress_bar = false;"
                "SET arrow_large_buffer_size = true; SET TimeZone = 'UTC'; SET lock_configuration = true"
            )
            yield connection
    except duckdb.OutOfMemoryException:
        raise OutOfSpaceError("reading the file takes more memory than there is", "out_of_memory") from None
    except duckdb.Error as error:
        reason = str(error).replace(glob.escape(str(path)), str(path)).replace(str(path), "...").splitlines()[0]
        raise InvalidInputError(f"the file cannot be read as {kind}: {reason[:300]}", "invalid_file") from None
