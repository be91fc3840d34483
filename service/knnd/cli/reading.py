"""The rows of a local file as queries, read by the same code as an import."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from knnd.client import columns, files
from knnd.client.types import Description
from knnd.errors import InvalidInputError
from knnd.importing.allowance import Allowance
from knnd.importing.opening import opened
from knnd.importing.step3_roles import IndexSchema
from knnd.importing.step4_vectors import read
from knnd.model.arrays import Array, Floats
from knnd.model.imports import ReadOptions
from knnd.model.validation import validated


class Queries(NamedTuple):
    vectors: Floats
    kept: dict[str, Array]  # The column asked for with `id`, by its name.


def read_queries(file: str, index: Description, given: dict[str, Any]) -> Queries:
    """No row is skipped, so that the results line up with the file."""
    options = validated(ReadOptions, {"format": files.format_of(file), **given}, "option", strict=False)
    target = IndexSchema(index["dimension"], index["features"])
    allowance = Allowance()
    with _plain_file(file) as path, opened(path, options, target, allowance) as (table, roles):
        try:
            found = read(table, roles.projection._replace(kept=[roles.id] if roles.id else []), options, allowance)
        except InvalidInputError as error:  # Its advice is for an import.
            raise InvalidInputError(error.detail.partition("; missing=skip")[0], error.code) from None
        kept = {column.name: columns.read(cells.to_pylist()) for column, cells in found.kept.items()}
        return Queries(found.vectors, kept)


@contextmanager
def _plain_file(file: str) -> Iterator[Path]:
    """The reader goes through a file more than once, which a pipe does not allow."""
    if file != "-" and Path(file).is_file():
        yield Path(file)
        return
    with files.reading(sys.stdin.buffer if file == "-" else file) as source, tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(source, copy)
        copy.flush()
        yield Path(copy.name)
