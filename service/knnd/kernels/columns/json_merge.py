"""JSON merge patches (RFC 7386) on stored metadata, without building objects.

Both sides are JSON as orjson writes it, so equal keys have equal bytes. Members keep their places, and new ones follow.
"""

import numpy as np

from knnd.kernels.columns.json_paths import end_of_string, end_of_value
from knnd.kernels.columns.texts import CLOSE_OBJECT, COMMA, OPEN_OBJECT, compare, copy_span
from knnd.kernels.compiler.jit import inline, inner, kernel
from knnd.model.arrays import Bytes, Ints

_NULL = ord("n")
_NONE = -1
# The columns of the stack, which has a row for each pair of objects that is being merged: the next byte of each, and
# the range of `slots` that is a hash table of the places of the patch's keys. A key that has been used is negated.
_OLD, _PATCH, _FIRST_SLOT, _END_SLOT = range(4)


@inner
def _slot_of(key: Bytes, patch: Bytes, table: Ints, seed: int) -> int:
    """The slot that holds this key, or else the empty one where it belongs."""
    digest = np.uint64(seed)
    for byte in key:
        digest = (digest ^ (digest >> np.uint64(29)) ^ np.uint64(byte)) * np.uint64(0x9E3779B97F4A7C15)
    slot = np.int64((digest >> np.uint64(32)) * np.uint64(len(table)) >> np.uint64(32))
    while table[slot] and compare(patch[abs(table[slot]) : abs(table[slot]) + len(key)], key):
        slot = slot + 1 if slot + 1 < len(table) else 0  # type: ignore[assignment]
    return slot  # type: ignore[return-value]


@inline
def _next_member(data: Bytes, at: int) -> int:
    """From a member's key to that of the next, or to the closing brace."""
    end = end_of_value(data, at)[0]
    return end + 1 if data[end] == COMMA else end


@inner
def _enter(frame: Ints, old_at: int, patch: Bytes, at: int, slots: Ints, first_slot: int, seed: int) -> None:
    """Begin to merge the objects whose first members are at `old_at`, if there is such an object, and at `at`."""
    frame[_OLD], frame[_PATCH], frame[_FIRST_SLOT], frame[_END_SLOT] = old_at, at, first_slot, first_slot + 1
    while patch[at] != CLOSE_OBJECT:
        at = _next_member(patch, at)
        frame[_END_SLOT] += 2
    table, at = slots[first_slot : frame[_END_SLOT]], frame[_PATCH]
    for slot in range(len(table)):
        table[slot] = 0
    while patch[at] != CLOSE_OBJECT:
        table[_slot_of(patch[at : end_of_string(patch, at)], patch, table, seed)] = at
        at = _next_member(patch, at)


@inline
def _add(source: Bytes, start: int, stop: int, out: Bytes, end: int) -> int:
    """Append a member, or its key, to the open object."""
    if out[end - 1] != OPEN_OBJECT:
        out[end] = COMMA
        end += 1
    return copy_span(source, start, stop, out, end)


@inner
def _merge(old: Bytes, patch: Bytes, stack: Ints, slots: Ints, seed: int, out: Bytes) -> int:
    _enter(stack[0], 1 if len(old) else _NONE, patch, 1, slots, 0, seed)
    out[0], end, depth = OPEN_OBJECT, 1, 0
    while depth >= 0:
        frame = stack[depth]
        table, old_at, at, inside_old = slots[frame[_FIRST_SLOT] : frame[_END_SLOT]], frame[_OLD], frame[_PATCH], _NONE
        if old_at != _NONE and old[old_at] != CLOSE_OBJECT:
            frame[_OLD], colon = _next_member(old, old_at), end_of_string(old, old_at)
            slot = _slot_of(old[old_at:colon], patch, table, seed)
            at = table[slot]
            if at == 0:
                end = _add(old, old_at, frame[_OLD] - (old[frame[_OLD] - 1] == COMMA), out, end)
                continue
            table[slot] = -at
            if old[colon + 1] == OPEN_OBJECT:
                inside_old = colon + 2
        elif patch[at] != CLOSE_OBJECT:
            frame[_PATCH] = _next_member(patch, at)
            if table[_slot_of(patch[at : end_of_string(patch, at)], patch, table, seed)] < 0:
                continue
        else:
            out[end], end, depth = CLOSE_OBJECT, end + 1, depth - 1
            continue
        value = end_of_string(patch, at) + 1
        if patch[value] == OPEN_OBJECT:
            end, depth = _add(patch, at, value + 1, out, end), depth + 1
            _enter(stack[depth], inside_old, patch, value + 1, slots, frame[_END_SLOT], seed)
        elif patch[value] != _NULL:
            end = _add(patch, at, end_of_value(patch, value)[0], out, end)
    return end if end > 2 else 0


@kernel
def merge_patches(
    texts: tuple[Bytes, Ints], patches: tuple[Bytes, Ints], stack: Ints, slots: Ints, seed: int, out: tuple[Bytes, Ints]
) -> None:
    """Apply to each text the patch of its row, or the only one. Each pair is (data, offsets), and a blank is {}.

    `stack` needs a row for each level, `slots` an entry for each byte of a patch, and `out` the bytes of both sides.
    """
    (data, offsets), (patch_data, patch_offsets), (merged, ends) = texts, patches, out
    ends[0] = 0
    for row in range(len(offsets) - 1):
        own = min(row, len(patch_offsets) - 2)
        old, patch = data[offsets[row] : offsets[row + 1]], patch_data[patch_offsets[own] : patch_offsets[own + 1]]
        if len(patch):
            ends[row + 1] = ends[row] + _merge(old, patch, stack, slots, seed, merged[ends[row] :])
        else:
            ends[row + 1] = copy_span(old, 0, len(old), merged, ends[row])
