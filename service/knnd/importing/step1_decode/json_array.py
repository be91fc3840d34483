"""A JSON array as JSON lines. ijson parses one item at a time, so the array may be of any length."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

import ijson
import orjson

from knnd.errors import InvalidInputError
from knnd.importing.allowance import Allowance
from knnd.importing.source import refusal
from knnd.importing.step1_decode import scratch
from knnd.importing.step1_decode.text import LINE_BYTES

_PARSED_GROWTH = 40  # How many times larger than their text Python's objects can be.


class _MeteredFile:
    """Claims the memory for an item while the parser is still reading it."""

    def __init__(self, file: IO[bytes], allowance: Allowance) -> None:
        self._file, self._allowance = file, allowance
        self.item = self.item_bytes = 0

    def read(self, size: int) -> bytes:
        if self.item_bytes > LINE_BYTES:
            raise InvalidInputError(f"{place(self.item)} is longer than {LINE_BYTES:,} bytes", "invalid_file")
        self.item_bytes += size
        self._allowance.hold(_PARSED_GROWTH * self.item_bytes)
        return self._file.read(size)


def as_lines(path: Path, folder: Path | None, allowance: Allowance) -> AbstractContextManager[Path]:
    """A line for each item. An item that is a list becomes the column `vector`."""
    return scratch.written(_lines(path, allowance), folder)


def place(item: int) -> str:
    return f"item {item} (counted from 0)"


def _lines(path: Path, allowance: Allowance) -> Iterator[bytes]:
    with path.open("rb") as file:
        if not file.read(scratch.BLOCK).lstrip().startswith(b"["):
            raise refusal("the file is no JSON array", "`format=jsonl` reads one object to a line", "invalid_file")
        file.seek(0)
        metered = _MeteredFile(file, allowance)
        try:
            for item in ijson.items(metered, "item"):
                row = {"vector": item} if isinstance(item, list) else item
                yield orjson.dumps(row, default=_exactly, option=orjson.OPT_APPEND_NEWLINE)
                metered.item, metered.item_bytes = metered.item + 1, 0
        except (ijson.JSONError, orjson.JSONEncodeError, UnicodeError, ArithmeticError) as error:
            reason = str(error).partition("\n")[0][:200]
            raise InvalidInputError(f"{place(metered.item)} cannot be read: {reason}", "invalid_file") from None


def _exactly(decimal: object) -> orjson.Fragment:
    return orjson.Fragment(str(decimal))
