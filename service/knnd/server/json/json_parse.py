"""JSON bodies to Python values, never holding the GIL for long or making millions of objects at once.

A large body is cut at commas and the pieces are parsed apart. Its long columns stay unparsed until their
validators ask for them, slice by slice.
"""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from jiter import from_json

from knnd.engine.inputs import Part, SlicedList
from knnd.errors import InvalidInputError
from knnd.kernels.columns import json_cuts
from knnd.resources import cancellation

SLICE_BYTES = 128 << 10
PARSED_SHARE = 2  # A large body's columns take about this many times its size.
_MOST_VALUES = 250_000  # In one piece. Every filter, vector and metadata object within its limit has fewer.
_MOST_FIELDS = 64
_COLUMNS = frozenset({"vectors", "records", "ids", "labels", "metadata"})
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_SPACE = re.compile(rb"[ \t\r\n]*")
_KEY = re.compile(rb'[ \t\r\n]*+("(?:[^"\\]|\\.){0,400}+")[ \t\r\n]*+:[ \t\r\n]*+')
_PLACE = re.compile(r" at line \d+ column \d+$")
_REPEATED = re.compile(r'Detected duplicate key (".*") at line', re.DOTALL)
_parsing, _next_in_line = threading.Lock(), threading.Lock()


@dataclass(frozen=True)
class LongList(SlicedList):
    """A JSON array that has not been parsed yet."""

    name: str
    body: bytearray
    start: int
    stop: int

    def converted(self, convert: Callable[[list[Any]], Part]) -> Iterator[Part]:
        is_flat = self.name == "records"
        for start, stop, values in _cuts(self.body, self.start, self.stop, b"]", SLICE_BYTES):
            cancellation.check()
            with _turn():
                text = b"".join((b"[", memoryview(self.body)[start:stop], b"]"))
                if not is_flat or (elements := _flat_objects(text, values)) is None:
                    is_flat, elements = False, _parse_piece(self.name, text, start, values)
                if not elements and (start > self.start + 1 or self.body.startswith(b",", stop, self.stop)):
                    raise _malformed(f"expected a value near byte {start}")
                part = convert(elements)
            yield part


@contextmanager
def _turn() -> Iterator[None]:
    """One slice at a time, of all bodies: parsers that queued for the GIL instead would crowd out the event loop."""
    with _next_in_line:  # Keeps the thread that has just had its turn from taking the next one too.
        _parsing.acquire()
    try:
        yield
    finally:
        _parsing.release()


def parse(body: bytes | bytearray) -> Any:
    """The value of a body, where none counts as {}. NaN and infinities pass, to be refused by their place."""
    if len(body) <= SLICE_BYTES:
        return _loads(body.removeprefix(_BYTE_ORDER_MARK) or b"{}")
    body = body if isinstance(body, bytearray) else bytearray(body)
    start = _skip_space(body, len(_BYTE_ORDER_MARK) * body.startswith(_BYTE_ORDER_MARK))
    if not body.startswith(b"{", start):
        raise InvalidInputError("the body must be a JSON object", "invalid_json")
    return _parse_object(body, start, len(body), top=True)


def warm() -> None:
    _parse_object(bytearray(b"{}"), 0, 2, top=True)


def _parse_object(body: bytearray, opening: int, end: int, top: bool) -> dict[str, Any]:
    fields = {}
    for count, (start, stop, values) in enumerate(_cuts(body, opening, end, b"}", 0)):
        if count == 0 and body.startswith(b"}", _skip_space(body, start)):
            continue
        if count > _MOST_FIELDS:
            raise InvalidInputError(f"the body has an object of more than {_MOST_FIELDS} fields")
        if not (key := _KEY.match(body, start, stop)):
            raise _malformed(f"expected a field name near byte {start}")
        name = _parse_piece("", key[1], start, 0)
        if name in fields:
            raise _repeated(f'"{name}"')
        fields[name] = _parse_value(name, body, key.end(), stop, values, top)
    return fields


def _parse_value(name: str, body: bytearray, start: int, stop: int, values: int, top: bool) -> Any:
    if stop - start > SLICE_BYTES:
        if top and name in _COLUMNS and body.startswith(b"[", start):
            return LongList(name, body, start, stop)
        if top and name in ("vectors", "ids") and body.startswith(b"{", start):
            return _parse_object(body, start, stop, top=False)
        if not top and name == "data" and body.startswith(b'"', start) and body.find(b"\\", start, stop) < 0:
            closing = body.find(b'"', start + 1, stop)
            if closing > 0 and _skip_space(body, closing + 1) == stop:
                return memoryview(body)[start + 1 : closing]  # The base64 of a packed array, not copied.
    return _parse_piece(name, body[start:stop], start, values)


def _cuts(body: bytearray, opening: int, end: int, closer: bytes, least_bytes: int) -> Iterator[tuple[int, int, int]]:
    """Runs of the elements of the container that fills opening:end: their start, stop and number of values."""
    text, stop = np.frombuffer(body, np.uint8)[:end], opening
    while stop == opening or body.startswith(b",", stop, end):
        start = stop + 1
        stop, values = json_cuts.next_cut(text, start, start + least_bytes)
        yield start, stop, values
    if not body.startswith(closer, stop, end):
        raise _malformed(f"expected `{closer.decode()}` near byte {stop}")
    if _skip_space(body, stop + 1) != end:
        raise _malformed(f"trailing characters near byte {stop}")


def _parse_piece(name: str, text: bytes | bytearray, start: int, values: int) -> Any:
    if values > _MOST_VALUES:
        raise InvalidInputError(f"{name} holds a value made of {values:,} parts, which is past its limit")
    return _loads(text, start)


def _flat_objects(text: bytes, values: int) -> list[Any] | None:
    """A list of objects that hold only scalars and repeat no key, or None for anything else.

    Looking for repeated keys doubles the time of parsing, so they are counted instead: `values` has one for each key
    in the text and one for each comma between the objects, and more if anything is nested.
    """
    try:
        objects = from_json(text, cache_mode="keys") if values <= _MOST_VALUES else []
        return objects if sum(map(dict.__len__, objects)) + len(objects) - 1 == values else None
    except (ValueError, TypeError):
        return None


def _loads(text: bytes | bytearray, start: int | None = None) -> Any:
    """Parse a whole body or, with `start`, a piece that begins at that byte."""
    try:
        return from_json(bytes(text), cache_mode="keys", catch_duplicate_keys=True)
    except ValueError as error:
        cause = str(error)
    if key := _REPEATED.match(cause):
        raise _repeated(key[1])
    raise _malformed(
        cause if start is None else f"{_PLACE.sub('', cause)} between bytes {start} and {start + len(text)}"
    )


def _repeated(key: str) -> InvalidInputError:
    advice = "give it once, with all its conditions in one object if it is in a filter"
    return InvalidInputError(f"an object in the body has the key {key[:80]} twice; {advice}", "repeated_key")


def _skip_space(body: bytearray, start: int) -> int:
    space = _SPACE.match(body, start)
    return space.end() if space else start


def _malformed(cause: str) -> InvalidInputError:
    return InvalidInputError(f"the body is not valid JSON in UTF-8: {cause}", "invalid_json")
