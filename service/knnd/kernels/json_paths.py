"""Finding values in stored metadata, which is valid JSON without white space, without building objects."""

from knnd.arrays import Bytes, Ints
from knnd.kernels.jit import inline, inner, kernel
from knnd.kernels.texts import BACKSLASH, CLOSE_LIST, CLOSE_OBJECT, COMMA, OPEN_LIST, OPEN_OBJECT, QUOTE, copy_span

_DOT = ord(".")
_OFF_PATH = -1


@inline
def _end_of_string(data: Bytes, at: int) -> int:
    at += 1
    while data[at] != QUOTE:
        at += 2 if data[at] == BACKSLASH else 1
    return at + 1


@inner
def _end_of_value(data: Bytes, at: int) -> tuple[int, int]:
    """Where a value inside a list or an object ends, and how many levels it has."""
    depth = levels = 0
    while True:
        byte = data[at]
        closes = (byte == CLOSE_OBJECT) | (byte == CLOSE_LIST)
        if depth == 0 and (closes or byte == COMMA):
            return at, levels
        depth += ((byte == OPEN_OBJECT) | (byte == OPEN_LIST)) - closes
        levels = max(levels, depth)
        at = _end_of_string(data, at) if byte == QUOTE else at + 1


@kernel
def split_objects(listed: Bytes, data: Bytes, offsets: Ints, levels: Ints) -> None:
    """Copy each element of a JSON list of objects into a text of its own; an empty object gets a blank."""
    at = 1
    offsets[0] = 0
    for i in range(len(levels)):
        end, levels[i] = _end_of_value(listed, at)
        offsets[i + 1] = copy_span(listed, at, end, data, offsets[i]) if end - at > 2 else offsets[i]
        at = end + 1


@inline
def _follow(path: Bytes, matched: int, key: Bytes) -> int:
    """How much of the path, with the dot after it, is used up by `key`. A key may itself contain dots."""
    end = matched + len(key)
    if end > len(path) or (end < len(path) and path[end] != _DOT):
        return _OFF_PATH
    for i in range(len(key)):
        if key[i] != path[matched + i]:
            return _OFF_PATH
    return end + 1


@kernel
def find_path(data: Bytes, offsets: Ints, path: Bytes, stack: Ints, out: Bytes, out_offsets: Ints, owners: Ints) -> int:
    """Copy out each value that `path` reaches, and return their number, or -1 if they do not fit.

    A value's owner is its row or, if it was reached inside a list, the complement of its row.
    A stack entry is (bytes of the path matched, whether the container is an object).
    """
    found = out_offsets[0] = 0
    for row in range(len(offsets) - 1):
        at, stop = offsets[row] + 1, offsets[row + 1] - 1
        depth = lists = 0
        stack[0, 0], stack[0, 1] = 0, True
        while at < stop:
            byte = data[at]
            if (byte == COMMA) | (byte == CLOSE_OBJECT) | (byte == CLOSE_LIST):
                depth -= byte != COMMA
                lists -= byte == CLOSE_LIST
                at += 1
                continue
            matched = stack[depth, 0]
            if stack[depth, 1]:
                key_end = _end_of_string(data, at)
                matched = _follow(path, matched, data[at + 1 : key_end - 1])
                at = key_end + 1
            end = _end_of_value(data, at)[0]
            if matched > len(path):
                if found == len(owners) or out_offsets[found] + end - at > len(out):
                    return -1
                out_offsets[found + 1] = copy_span(data, at, end, out, out_offsets[found])
                owners[found] = ~row if lists else row
                found += 1
            is_list = data[at] == OPEN_LIST
            leads_on = is_list or (data[at] == OPEN_OBJECT and matched <= len(path))
            if matched != _OFF_PATH and leads_on and depth + 1 < len(stack):
                depth += 1
                lists += is_list
                stack[depth, 0], stack[depth, 1] = matched, not is_list
                end = at + 1
            at = end
    return found
