"""Copying, joining and ordering byte strings that are packed into a data array and an offset array."""

from knnd.kernels.compiler.jit import inline, kernel
from knnd.model.arrays import Bytes, Ints

QUOTE, BACKSLASH, COMMA, COLON, SPACE = b'"\\,: '
OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT = b"[]{}"
NOT_A_STRING, ESCAPED = 2, 3
_ESCAPE_PREFIX = tuple(b"\\u00")
_HEX_DIGITS = tuple(b"0123456789abcdef")


@inline
def copy_span(source: Bytes, start: int, stop: int, out: Bytes, at: int) -> int:
    """Copy source[start:stop] to `out` at `at`, and return where it ends."""
    text, target = source[start:stop], out[at:]
    for i in range(len(text)):
        target[i] = text[i]
    return at + len(text)


@inline
def compare(left: Bytes, right: Bytes) -> int:
    """Order two texts: negative, zero or positive. Byte order is code point order in UTF-8."""
    for i in range(min(len(left), len(right))):
        if left[i] != right[i]:
            return 1 if left[i] > right[i] else -1
    return len(left) - len(right)


@inline
def _precedes(data: Bytes, offsets: Ints, left: int, right: int) -> bool:
    return compare(data[offsets[left] : offsets[left + 1]], data[offsets[right] : offsets[right + 1]]) < 0


@kernel
def measure(offsets: Ints, positions: Ints, new_offsets: Ints) -> int:
    """Fill in the offsets that the texts at `positions` will have once gathered, and return their total size."""
    size = new_offsets[0] = 0
    for i, position in enumerate(positions):
        size += offsets[position + 1] - offsets[position]
        new_offsets[i + 1] = size
    return size


@kernel
def gather(data: Bytes, offsets: Ints, positions: Ints, out: Bytes) -> None:
    """Copy the texts at `positions` into `out`, end to end."""
    at = 0
    for position in positions:
        at = copy_span(data, offsets[position], offsets[position + 1], out, at)


@inline
def _close_list(out: Bytes, at: int) -> int:
    """Put brackets around a list. The closing one replaces the comma after the last element, if there is one."""
    at = max(at - 1, 1)
    out[0], out[at] = OPEN_LIST, CLOSE_LIST
    return at + 1


@kernel
def join_values(data: Bytes, offsets: Ints, blank: Bytes, out: Bytes) -> int:
    """Write JSON values as one JSON list, with `blank` for each empty one. Returns its size."""
    at = 1
    for i in range(len(offsets) - 1):
        if offsets[i] == offsets[i + 1]:
            at = copy_span(blank, 0, len(blank), out, at)
        else:
            at = copy_span(data, offsets[i], offsets[i + 1], out, at)
        out[at] = COMMA
        at += 1
    return _close_list(out, at)


@kernel
def join_strings(data: Bytes, offsets: Ints, out: Bytes) -> int:
    """Write plain texts as a JSON list of strings, escaped. Returns its size."""
    at = 1
    for i in range(len(offsets) - 1):
        out[at] = QUOTE
        at += 1
        for byte in data[offsets[i] : offsets[i + 1]]:
            if byte < SPACE or byte == QUOTE or byte == BACKSLASH:  # noqa: SIM109
                for j, prefix in enumerate(_ESCAPE_PREFIX):
                    out[at + j] = prefix
                out[at + 4], out[at + 5] = _HEX_DIGITS[byte >> 4], _HEX_DIGITS[byte & 15]
                at += 6
            else:
                out[at] = byte
                at += 1
        out[at], out[at + 1] = QUOTE, COMMA
        at += 2
    return _close_list(out, at)


@kernel
def compare_strings(data: Bytes, offsets: Ints, other: Bytes, signs: Ints) -> None:
    """Compare JSON values with a plain text: -1, 0 or 1, or why that cannot be told from their bytes."""
    for i in range(len(signs)):
        if data[offsets[i]] != QUOTE:
            signs[i] = NOT_A_STRING
            continue
        content = data[offsets[i] + 1 : offsets[i + 1] - 1]
        same, shorter = 0, min(len(content), len(other))
        while same < shorter and content[same] == other[same] and content[same] != BACKSLASH:
            same += 1
        if same < len(content) and content[same] == BACKSLASH:
            signs[i] = ESCAPED
        else:
            signs[i] = max(-1, min(1, compare(content[same:], other[same:])))


@kernel
def sort(data: Bytes, offsets: Ints, order: Ints, spare: Ints) -> None:
    """Stable merge sort of the positions in `order` by their texts."""
    count, width = len(order), 1
    while width < count:
        for start in range(0, count - width, 2 * width):
            middle, stop = start + width, min(start + 2 * width, count)
            if _precedes(data, offsets, order[middle], order[middle - 1]):
                _merge(data, offsets, order[start:stop], width, spare)
        width *= 2


@inline
def _merge(data: Bytes, offsets: Ints, run: Ints, middle: int, spare: Ints) -> None:
    for i in range(middle):
        spare[i] = run[i]
    left, right = 0, middle
    while left < middle:
        at = left + right - middle
        if right < len(run) and _precedes(data, offsets, run[right], spare[left]):
            run[at] = run[right]
            right += 1
        else:
            run[at] = spare[left]
            left += 1
