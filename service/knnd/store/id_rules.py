"""Which ids an index accepts, and which it makes up."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from knnd.errors import InvalidInputError, Place
from knnd.model import limits
from knnd.model.arrays import Ints
from knnd.store.columns.hash_index import previous_duplicates
from knnd.store.points import Id, Ids, id_at
from knnd.store.protocol import IdKind, State
from knnd.store.texts import Texts

ID_END = 2**63  # One past the largest integer id.


def kind_of(ids: Ids) -> IdKind:
    return "string" if isinstance(ids, Texts) else "integer"


def parse_ids(values: Sequence[Id], kind: IdKind | None) -> Ids:
    """A caller's ids as a column. `kind` is that of the index, or None if it has had no write."""
    if not values:
        return Texts.blank(0) if kind == "string" else np.empty(0, np.int64)
    expected = {"integer": int, "string": str, None: str if isinstance(values[0], str) else int}[kind]
    if set(map(type, values)) != {expected}:
        position = next(i for i, value in enumerate(values) if type(value) is not expected)
        name = "string" if expected is str else "integer"
        rule = f"this index holds {name} ids" if kind else "ids are either all integers or all strings"
        raise InvalidInputError((Place("ids", position), f" is no {name}; {rule}"), "wrong_id_kind")
    return _string_ids(values) if expected is str else _integer_ids(values)


def _integer_ids(values: Sequence[Any]) -> Ints:
    try:
        return np.array(values, np.int64)
    except OverflowError:
        position = next(i for i, value in enumerate(values) if not -(2**63) <= value < 2**63)
        raise InvalidInputError(
            (Place("ids", position), " does not fit a signed 64-bit integer"), "invalid_id"
        ) from None


def _string_ids(values: Sequence[Any]) -> Texts:
    try:
        ids = Texts.of([value.encode() for value in values])
    except UnicodeEncodeError as error:
        raise InvalidInputError(
            (Place("ids", values.index(error.object)), " is not valid Unicode"), "invalid_id"
        ) from None
    check_sizes(ids)
    return ids


def check_kind(ids: Ids, kind: IdKind | None) -> None:
    if kind not in (None, kind_of(ids)):
        raise InvalidInputError((Place("ids", 0), f" is no {kind}; this index holds {kind} ids"), "wrong_id_kind")


def check_sizes(ids: Texts) -> None:
    if len(ids) == 1 and 1 <= len(ids.data) <= limits.ID_BYTES:  # The usual write, which NumPy would slow down.
        return
    sizes = ids.offsets[1:] - ids.offsets[:-1]
    if (bad := (sizes < 1) | (sizes > limits.ID_BYTES)).any():
        row = int(bad.argmax())
        problem = f" has {sizes[row]} bytes; a string id has 1 to {limits.ID_BYTES}"
        raise InvalidInputError((Place("ids", row), problem), "invalid_id")


def checked(ids: Ids, kind: IdKind | None) -> Ids:
    """The ids of one write in the layout that is stored, once they are known to be valid and distinct."""
    check_kind(ids, kind)
    if isinstance(ids, Texts):
        check_sizes(ids)
    else:
        ids = np.ascontiguousarray(ids, np.int64)
    if len(ids) > 1 and (isinstance(ids, Texts) or not (ids[1:] > ids[:-1]).all()):
        previous = previous_duplicates(ids)
        if len(repeats := np.flatnonzero(previous >= 0)[:1]):
            first, second = Place("ids", int(previous[repeats[0]])), Place("ids", int(repeats[0]))
            problem = f" are both {id_at(ids, repeats[0])!r}; a write names each id once"
            raise InvalidInputError((first, " and ", second, problem), "duplicate_id")
    return ids


def generated(state: State, count: int) -> Ints:
    """Ids for `count` points that came without: the next integers that the index has never held."""
    if state.id_kind == "string":
        raise InvalidInputError("this index holds string ids, so a write has to give ids", "wrong_id_kind")
    if state.next_id + count > ID_END:
        problem = f"{count} new ids after {state.next_id - 1}, the largest that this index has held, do not fit 64 bits"
        raise InvalidInputError(f"{problem}; give ids", "ids_exhausted")
    return np.arange(count) + state.next_id


def after_writing(state: State, ids: Ids) -> tuple[IdKind, int]:
    """The index's `id_kind` and `next_id` once these ids are written."""
    if isinstance(ids, Texts):
        return "string", state.next_id
    following = int(ids.max()) + 1
    return "integer", following if state.id_kind is None else max(following, state.next_id)
