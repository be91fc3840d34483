"""Text in the one form that DuckDB reads strictly: UTF-8, with LF at the ends of lines."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import IO

from knnd.errors import InvalidInputError
from knnd.importing.source import refusal
from knnd.importing.step1_decode import scratch
from knnd.model.imports import ReadOptions

LINE_BYTES = 2 << 20
_WORD = re.compile(rb'("(?:[^"]|"")*")(?!\S)|(\S+)')


def decoded(path: Path, options: ReadOptions, folder: Path | None) -> AbstractContextManager[Path]:
    """A copy of the file in that form. If white space is its delimiter, one space is left between words."""
    return scratch.written(_blocks(path, options), folder)


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except (LookupError, ValueError) as error:
        raise _unreadable(encoding, error) from None


def too_long(line: int) -> InvalidInputError:
    return InvalidInputError(f"line {line} is longer than {LINE_BYTES:,} bytes", "invalid_file")


def _blocks(path: Path, options: ReadOptions) -> Iterator[bytes]:
    try:
        with path.open(encoding=options.encoding or "utf-8") as text:
            if text.read(1) != "\ufeff":  # A byte-order mark.
                text.seek(0)
            if options.format == "csv" and options.separator == " ":
                yield from _collapsed(text, options.quote != "none")
            else:
                yield from map(str.encode, iter(partial(text.read, scratch.BLOCK), ""))
    except InvalidInputError:
        raise
    except (LookupError, ValueError) as error:
        raise _unreadable(options.encoding, error) from None


def _collapsed(text: IO[str], quoted: bool) -> Iterator[bytes]:
    for number, line in enumerate(iter(partial(text.readline, LINE_BYTES), ""), 1):
        if len(line) == LINE_BYTES:
            raise too_long(number)
        raw = line.encode()
        words = [_as_cell(*match) for match in _WORD.findall(raw)] if quoted and b'"' in raw else raw.split()
        yield b" ".join(words) + b"\n"


def _as_cell(quoted: bytes, bare: bytes) -> bytes:
    """In a list of word vectors, a quotation mark is a word like any other."""
    return quoted or b'"' + bare.replace(b'"', b'""') + b'"'


def _unreadable(encoding: str | None, error: Exception) -> InvalidInputError:
    if not isinstance(error, UnicodeError):
        return InvalidInputError(f"encoding {encoding!r} is unknown; try utf-8, cp1252 or utf-16", "invalid_encoding")
    return refusal(
        f"the file is not {encoding or 'UTF-8'} text",
        "name its encoding, such as `encoding=cp1252` or `encoding=utf-16`, or its format, such as `format=xlsx` "
        "for a workbook",
        "invalid_encoding",
    )
