"""Finding the commas between the elements of a JSON array or object, without parsing the elements."""

from knnd.kernels.columns.texts import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COMMA,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    copy_span,
)
from knnd.kernels.compiler.jit import inline, kernel
from knnd.model.arrays import Bytes, Ints

_BLOCK = 64


@inline
def _is_plain(block: Bytes) -> bool:
    """Whether the next _BLOCK bytes hold no quote or backslash, and so can be skipped inside a string."""
    special = 0
    for i in range(_BLOCK):
        special |= (block[i] == QUOTE) | (block[i] == BACKSLASH)
    return special == 0


@inline
def _closing_quote(text: Bytes, at: int) -> int:
    while at < len(text):
        stop = min(at + _BLOCK, len(text))
        while at < stop:
            if text[at] == QUOTE:
                return at
            at += 2 if text[at] == BACKSLASH else 1
        while at + _BLOCK <= len(text) and _is_plain(text[at:]):
            at += _BLOCK
    return at


@inline
def _cut(text: Bytes, at: int, earliest: int) -> tuple[int, int]:
    depth = values = 0
    while at < len(text):
        byte = text[at]
        if byte == QUOTE:
            at = _closing_quote(text, at + 1)
        elif byte == COMMA:
            if depth == 0 and at >= earliest:
                break
            values += 1
        elif byte == OPEN_LIST or byte == OPEN_OBJECT:  # noqa: SIM109
            depth += 1
            values += 1
        elif byte == CLOSE_LIST or byte == CLOSE_OBJECT:  # noqa: SIM109
            if depth == 0:
                break
            depth -= 1
        at += 1
    return min(at, len(text)), values


@kernel
def next_cut(text: Bytes, start: int, earliest: int) -> tuple[int, int]:
    """Where the elements from `start` on can be cut, and about how many values they hold, nested ones included.

    The cut is their container's first comma from `earliest` on, or its closing bracket, or the end of the text.
    """
    return _cut(text, start, earliest)


@kernel
def regroup(array: Bytes, breaks: Ints, first: bool, out: Bytes) -> int:
    """Copy the elements of a JSON array, ending breaks[i] inner lists before element i. Returns the size."""
    at, size = 1, 0
    for i, count in enumerate(breaks):
        for _ in range(count):
            out[size], out[size + 1], out[size + 2] = CLOSE_LIST, COMMA, OPEN_LIST
            size += 3
        if count == 0 and not (first and i == 0):
            out[size] = COMMA
            size += 1
        stop = _cut(array, at, at)[0]
        size = copy_span(array, at, stop, out, size)
        at = stop + 1
    return size
