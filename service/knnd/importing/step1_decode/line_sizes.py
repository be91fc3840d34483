"""How long the lines of a text file are, so that a block of them can be given a size in bytes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from knnd.importing.step1_decode.scratch import cancellable
from knnd.importing.step1_decode.text import LINE_BYTES, too_long

_BLOCK = 2 * LINE_BYTES


class RowSizes(NamedTuple):
    """What a pass over the bytes of delimited text tells of its rows."""

    mean_bytes: int  # Where they are largest.
    may_span_lines: bool  # Some line ends inside quotation marks.


def longest_line(path: Path) -> int:
    """The size of the longest line, with its line end."""
    longest, start, offset = 0, -1, 0
    for block in blocks(path):
        if len(ends := np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + offset):
            longest, start = max(longest, int(np.diff(ends, prepend=start).max())), int(ends[-1])
        offset += len(block)
    return max(longest, offset - start)


def refuse_huge_lines(path: Path) -> None:
    """DuckDB rejects a line past its limit, but drops one that is longer than its buffer without a word."""
    with path.open("rb") as file:
        for offset in range(0, path.stat().st_size, LINE_BYTES):
            file.seek(offset)
            if len(file.readline(LINE_BYTES)) == LINE_BYTES:
                file.seek(0)
                raise too_long(1 + sum(file.read(LINE_BYTES).count(b"\n") for _ in range(offset // LINE_BYTES)))


def row_sizes(path: Path) -> RowSizes:
    by_lines = by_rows = quotes = 0
    spans = False
    for block in blocks(path):
        text = np.frombuffer(block, np.uint8)
        is_end = text == ord("\n")
        lines = rows = int(np.count_nonzero(is_end))
        if quotes % 2 or b'"' in block:
            marks = np.flatnonzero(text == ord('"'))
            rows = int(np.count_nonzero((np.searchsorted(marks, np.flatnonzero(is_end)) + quotes) % 2 == 0))
            quotes, spans = quotes + len(marks), spans or rows < lines
        by_lines, by_rows = max(by_lines, len(block) // (lines + 1)), max(by_rows, len(block) // (rows + 1))
    # No row is longer than a line may be, so such a count was misled by a lone mark, as in 5" nails.
    return RowSizes(by_lines if quotes % 2 or by_rows > LINE_BYTES else by_rows, spans)


def blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from cancellable(iter(partial(file.read, _BLOCK), b""))
