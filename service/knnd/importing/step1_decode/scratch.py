"""Temporary files of a bounded size, such as the content of a gzipped upload."""

import gzip
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from knnd.errors import InvalidInputError
from knnd.importing.allowance import check_unpacked
from knnd.resources import cancellation

Item = TypeVar("Item")

BLOCK = 1 << 18
_GZIP_MAGIC = b"\x1f\x8b"


@contextmanager
def written(blocks: Iterable[bytes], folder: Path | None) -> Iterator[Path]:
    """A temporary file of these blocks. It may be as large as an upload."""
    with tempfile.NamedTemporaryFile(dir=folder) as file:
        size = 0
        for block in cancellable(blocks):
            check_unpacked(size := size + len(block))
            file.write(block)
        file.flush()
        yield Path(file.name)


@contextmanager
def unpacked(path: Path, folder: Path | None) -> Iterator[Path]:
    """The file itself or, if it is gzipped, its content."""
    with path.open("rb") as file:
        is_packed = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    if not is_packed:
        yield path
        return
    with written(_gunzipped(path), folder) as content:
        yield content


def cancellable(items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        cancellation.check()
        yield item


def _gunzipped(path: Path) -> Iterator[bytes]:
    try:
        with gzip.open(path) as file:
            yield from iter(partial(file.read, BLOCK), b"")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInputError(f"the file cannot be unpacked as gzip: {error}", "invalid_file") from None
