"""How long the lines of a text file are, so that a batch of them can be given a size in bytes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from knnd.importing.text_file import LINE_BYTES, cancellable
from knnd.model.arrays import Array

_BLOCK = 2 * LINE_BYTES


def longest_line(path: Path) -> int:
    """With its line end."""
    longest, start, offset = 0, -1, 0
    for block in _blocks(path):
        if len(ends := np.flatnonzero(block == ord("\n")) + offset):
            longest, start = max(longest, int(np.diff(ends, prepend=start).max())), int(ends[-1])
        offset += len(block)
    return max(longest, offset - start)


def record_bytes(path: Path) -> int:
    """The mean size of a record of delimited text, where they are largest. A quoted cell may hold many lines."""
    by_lines = by_records = quotes = 0
    for block in _blocks(path):
        is_end, marks = block == ord("\n"), np.flatnonzero(block == ord('"'))
        lines = records = int(np.count_nonzero(is_end))
        if quotes % 2 or len(marks):
            records = int(np.count_nonzero((np.searchsorted(marks, np.flatnonzero(is_end)) + quotes) % 2 == 0))
        by_lines, by_records = max(by_lines, len(block) // (lines + 1)), max(by_records, len(block) // (records + 1))
        quotes += len(marks)
    # No record is longer than a line may be, so such a count was misled by a lone mark, as in 5" nails.
    return by_lines if quotes % 2 or by_records > LINE_BYTES else by_records


def _blocks(path: Path) -> Iterator[Array]:
    with path.open("rb") as file:
        for block in cancellable(iter(partial(file.read, _BLOCK), b"")):
            yield np.frombuffer(block, np.uint8)
