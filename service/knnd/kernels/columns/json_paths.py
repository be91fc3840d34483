"""Finding values in stored metadata, which is valid JSON without white space, without building objects."""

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
from knnd.kernels.compiler.jit import inline, inner, kernel
from knnd.model.arrays import Bytes, Ints, Mask

_DOT, _ZERO, _NINE = b".09"
HOLLOW, WHOLE, ONLY_LISTS = range(3)  # What `find_path` copies.
_OFF_PATH = -1
_MOST_POSITION_DIGITS = 9
# How a value was reached: by keys alone, also by positions in lists, or as one of all the elements of a list.
_BY_KEYS, _BY_POSITION, _AS_ELEMENT = range(3)
# The state of an open container. That of a list may also be the number of elements before the wanted position.
_LIST, _OBJECT, _OBJECT_WITH_KEY = -1, -2, -3


@inline
def end_of_string(data: Bytes, at: int) -> int:
    at += 1
    while data[at] != QUOTE:
        at += 2 if data[at] == BACKSLASH else 1
    return at + 1


@inner
def end_of_value(data: Bytes, at: int) -> tuple[int, int]:
    """Where a value inside a list or an object ends, and how many levels it has."""
    depth = levels = 0
    while True:
        byte = data[at]
        closes = (byte == CLOSE_OBJECT) | (byte == CLOSE_LIST)
        if depth == 0 and (closes or byte == COMMA):
            return at, levels
        depth += ((byte == OPEN_OBJECT) | (byte == OPEN_LIST)) - closes
        levels = max(levels, depth)
        at = end_of_string(data, at) if byte == QUOTE else at + 1


@kernel
def split_objects(listed: Bytes, data: Bytes, offsets: Ints, levels: Ints) -> None:
    """Copy each element of a JSON list of objects into a text of its own; an empty object gets a blank."""
    at = 1
    offsets[0] = 0
    for i in range(len(levels)):
        end, levels[i] = end_of_value(listed, at)
        offsets[i + 1] = copy_span(listed, at, end, data, offsets[i]) if end - at > 2 else offsets[i]
        at = end + 1


@kernel
def count_elements(data: Bytes, offsets: Ints, sizes: Ints) -> None:
    """Count the elements of each JSON list."""
    for i in range(len(sizes)):
        at, sizes[i] = offsets[i] + 1, 0
        while at < offsets[i + 1] - 1:
            at = end_of_value(data, at)[0] + 1
            sizes[i] += 1


@kernel
def split_lists(data: Bytes, offsets: Ints, out: Bytes, out_offsets: Ints) -> None:
    """Copy each element of each JSON list into a text of its own."""
    count = out_offsets[0] = 0
    for i in range(len(offsets) - 1):
        at = offsets[i] + 1
        while at < offsets[i + 1] - 1:
            end = end_of_value(data, at)[0]
            out_offsets[count + 1] = copy_span(data, at, end, out, out_offsets[count])
            at, count = end + 1, count + 1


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


@inline
def _position(path: Bytes, matched: int) -> tuple[int, int]:
    """The position that the next step of the path spells, or _LIST, and how much of the path is used up by it."""
    end, position = matched, 0
    while end < min(len(path), matched + _MOST_POSITION_DIGITS) and _ZERO <= path[end] <= _NINE:
        position = 10 * position + path[end] - _ZERO
        end += 1
    is_step = end > matched and (end == len(path) or path[end] == _DOT)
    return (position if is_step and (path[matched] != _ZERO or end == matched + 1) else _LIST), end + 1


@inline
def _enter(stack: Ints, depth: int, at: int, matched: int, route: int, state: int) -> int:
    """Push the container that opens at `at`, and return the new depth."""
    stack[depth + 1, 0], stack[depth + 1, 1], stack[depth + 1, 2], stack[depth + 1, 3] = at + 1, matched, route, state
    return depth + 1


@inline
def _emit(value: Bytes, whole: bool, owner: int, found: tuple[Bytes, Ints, Ints], count: int) -> int:
    """Append a value to `found`. Returns the new number of values, or -1 if it does not fit."""
    out, offsets, owners = found
    hollow = not whole and len(value) > 0 and (value[0] == OPEN_LIST) | (value[0] == OPEN_OBJECT)
    at, size = offsets[count], 2 if hollow else len(value)
    if count == len(owners) or at + size > len(out):
        return -1
    offsets[count + 1], owners[count] = copy_span(value, 0, size, out, at), owner
    if hollow:
        out[at + 1] = value[len(value) - 1]
    return count + 1


@kernel
def find_path(
    data: Bytes, offsets: Ints, path: Bytes, copies: int, stack: Ints, found: tuple[Bytes, Ints, Ints], crosses: Mask
) -> int:
    """Copy out each value that `path` reaches by MongoDB's rules, and return their number, or -1 if they do not fit.

    `found` is (data, offsets, owners). A value's owner is its row or, for one of all the elements of a list, the
    complement of its row. A blank stands for an object inside a list that lacks the field. Lists and objects are
    copied empty, except for a row's own value under WHOLE. ONLY_LISTS gives just the lists at the path's end, whole and
    owned by their rows. `crosses` marks the rows where the path leads through a list.

    A stack entry is (next byte, bytes of the path matched, route, state). One level may take two entries.
    """
    count = found[1][0] = 0
    for row in range(len(offsets) - 1):
        crosses[row] = False
        depth = _enter(stack, -1, offsets[row], 0, _BY_KEYS, _OBJECT) if offsets[row] < offsets[row + 1] else -1
        while depth >= 0:
            at, matched, route, state = stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3]
            top, end, owner = depth, at, ~row
            if (data[at] == CLOSE_OBJECT) | (data[at] == CLOSE_LIST):
                depth -= 1
                if state != _OBJECT or route == _BY_KEYS or copies == ONLY_LISTS:
                    continue
            else:
                at += data[at] == COMMA
                after = _OFF_PATH
                if state <= _OBJECT:
                    key_end = end_of_string(data, at)
                    after, at = _follow(path, matched, data[at + 1 : key_end - 1]), key_end + 1
                elif matched > len(path):
                    after = matched
                else:
                    if data[at] == OPEN_OBJECT:
                        depth = _enter(stack, depth, at, matched, _AS_ELEMENT, _OBJECT)
                    if state == 0:
                        after = _position(path, matched)[1]
                    stack[top, 3] = max(state - 1, _LIST)
                stack[top, 0] = end = end_of_value(data, at)[0]
                is_list, is_object = data[at] == OPEN_LIST, data[at] == OPEN_OBJECT
                if after == _OFF_PATH or not (after > len(path) or is_list or is_object):
                    continue
                if state == _OBJECT:
                    stack[top, 3] = _OBJECT_WITH_KEY
                if after <= len(path):
                    if is_list:
                        crosses[row], route = True, max(route, _BY_POSITION)
                    depth = _enter(stack, depth, at, after, route, _position(path, after)[0] if is_list else _OBJECT)
                    continue
                if copies == ONLY_LISTS:
                    if not is_list:
                        continue
                    route = _BY_KEYS
                elif is_list and state <= _OBJECT:
                    depth = _enter(stack, depth, at, after, _AS_ELEMENT, _LIST)
                owner = ~row if route == _AS_ELEMENT else row
            count = _emit(data[at:end], copies != HOLLOW and owner >= 0, owner, found, count)
            if count < 0:
                return -1
    return count
