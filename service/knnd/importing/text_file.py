"""Text files in the one form that DuckDB reads strictly: UTF-8, with one kind of line end."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

import numpy as np

from knnd.errors import InvalidInputError
from knnd.resources import cancellation

Item = TypeVar("Item")

LINE_BYTES = 2 << 20
_BLOCK = 1 << 20
_WORD = re.compile(rb'("(?:[^"]|"")*")(?!\S)|(\S+)')


@contextmanager
def normalized(path: Path, encoding: str | None, scratch: Path | None, collapse_spaces: bool = False) -> Iterator[Path]:
    """The file itself, or a copy in the folder `scratch`. `collapse_spaces` leaves one space between words."""
    if not encoding and not collapse_spaces and _is_plain(path):
        yield path
        return
    with tempfile.NamedTemporaryFile(dir=scratch) as copy:
        try:
            with path.open(encoding=encoding or "utf-8") as text:
                copy.writelines(cancellable(_collapsed(text) if collapse_spaces else _blocks(text)))
        except (LookupError, ValueError) as error:
            raise _unreadable(encoding, error) from None
        copy.flush()
        yield Path(copy.name)


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except (LookupError, ValueError) as error:
        raise _unreadable(encoding, error) from None


def refuse_huge_lines(path: Path) -> None:
    """DuckDB rejects a line past its limit, but drops one that is longer than its buffer without a word."""
    with path.open("rb") as file:
        for offset in range(0, path.stat().st_size, LINE_BYTES):
            file.seek(offset)
            if len(file.readline(LINE_BYTES)) == LINE_BYTES:
                file.seek(0)
                raise _too_long(1 + sum(file.read(LINE_BYTES).count(b"\n") for _ in range(offset // LINE_BYTES)))


def cancellable(items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        cancellation.check()
        yield item


def _too_long(line: int) -> InvalidInputError:
    return InvalidInputError(f"line {line} is longer than {LINE_BYTES:,} bytes", "invalid_file")


def line_end_sql(path: Path) -> str:
    return r"'\r\n'" if has_crlf(path) else r"'\n'"


def has_crlf(path: Path) -> bool:
    """Going by the first line."""
    with path.open("rb") as file:
        return file.readline(LINE_BYTES).endswith(b"\r\n")


def _is_plain(path: Path) -> bool:
    """ASCII whose lines all end as the first does, in LF or in CRLF."""
    ends_alike = _ends_in_crlf_only if has_crlf(path) else lambda block: b"\r" not in block
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(LINE_BYTES), b"")
        return all(block.isascii() and ends_alike(block) for block in cancellable(blocks))


def _ends_in_crlf_only(block: bytes) -> bool:
    text = np.frombuffer(block, np.uint8)
    cr, lf = text == ord("\r"), text == ord("\n")
    return not (lf[0] or cr[-1]) and np.array_equal(cr[:-1], lf[1:])


def _blocks(text: IO[str]) -> Iterator[bytes]:
    yield text.read(1).removeprefix("\ufeff").encode()
    yield from map(str.encode, iter(partial(text.read, _BLOCK), ""))


def _collapsed(text: IO[str]) -> Iterator[bytes]:
    for number, line in enumerate(iter(partial(text.readline, LINE_BYTES), ""), 1):
        if len(line) == LINE_BYTES:
            raise _too_long(number)
        raw = (line.removeprefix("\ufeff") if number == 1 else line).encode()
        words = raw.split() if b'"' not in raw else [_as_cell(*match) for match in _WORD.findall(raw)]
        yield b" ".join(words) + b"\n"


def _as_cell(quoted: bytes, bare: bytes) -> bytes:
    """In a list of word vectors, a quotation mark is a word like any other."""
    return quoted or b'"' + bare.replace(b'"', b'""') + b'"'


def _unreadable(encoding: str | None, error: Exception) -> InvalidInputError:
    if not isinstance(error, UnicodeError):
        return InvalidInputError(f"encoding {encoding!r} is unknown; try utf-8, cp1252 or utf-16", "invalid_encoding")
    return InvalidInputError(
        f"the file is not {encoding or 'UTF-8'} text. Name its encoding, such as encoding=cp1252 or encoding=utf-16, "
        "or its format; a workbook or an archive has to be saved as CSV first",
        "invalid_encoding",
    )
