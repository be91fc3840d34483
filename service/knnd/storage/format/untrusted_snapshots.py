"""Reading a snapshot that someone sent.

Anyone can compute checksums, and kernels have no bounds checks. So nothing here reaches a kernel before
its layout is checked, and nothing reaches a store that a write would have refused.
"""

import math
import os
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, BinaryIO, cast

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from knnd.errors import InvalidInputError, TooLargeError
from knnd.model import limits
from knnd.model.arrays import Array
from knnd.model.settings import NewIndex, Settings, parse_new_index
from knnd.resources import cancellation
from knnd.resources.reservation import Reservation, WorkSpace
from knnd.search.space import Space
from knnd.storage.failures import FormatError
from knnd.storage.format import codec, container, receipts
from knnd.storage.format.container import Section
from knnd.store import id_rules, lifetimes, metadata
from knnd.store.columns.hash_index import HashIndex
from knnd.store.features.checks import check_encoded, check_encoding
from knnd.store.points import Points, id_at
from knnd.store.protocol import IdKind, Snapshot, State
from knnd.store.texts import Texts

_SLICE_BYTES = 64 << 10  # Parsing holds the GIL, so it gets a little at a time.
_PART_BYTES = 4 << 20  # A section is checked in parts of this size, since checking makes copies.
_COPIES = 4
_PARSED_BYTES = 32  # What one byte of JSON can take as Python objects.
_BYTES_PER_ID = 32
_METADATA_GROWTH = 1.5  # Numbers may be spelled out longer, but a write's reservation has only this much to spare.


class _Head(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    settings: Settings
    sequence: int
    id_kind: IdKind | None
    next_id: Annotated[int, Field(gt=-id_rules.ID_END, le=id_rules.ID_END)]
    column_types: dict[str, str]
    count: Annotated[int, Field(ge=0)]
    next_age: int = 0  # Not used, nor are the ages: the order of the points says as much.
    next_expiry: float = math.inf
    receipts: list[Any] = []  # Not used either: the arrays have them too.


class _MeteredFile:
    """A file that claims work space for what is read from it, since a stranger chooses how large a section is."""

    def __init__(self, file: BinaryIO, held: Reservation) -> None:
        self._file: Any = file
        self._held = held
        self.seek = file.seek
        self._kept = self._previous = self._section = 0

    def read(self, size: int) -> bytes:
        self._claim(_PARSED_BYTES * size)
        return bytes(self._file.read(size))

    def readinto(self, piece: memoryview) -> int:
        self._claim(len(piece))
        return int(self._file.readinto(piece))

    def keep(self, size: int) -> None:
        """Count `size` more bytes until the end."""
        self._kept += size
        self._claim(0)

    def end_section(self) -> None:
        """A section is freed only once the next has been read."""
        self._previous, self._section = self._section, 0

    def _claim(self, size: int) -> None:
        self._section += size
        self._held.resize(self._kept + self._previous + self._section + _COPIES * min(self._section, _PART_BYTES))


def checked(file: BinaryIO, name: str, shards: int | None, held: Reservation | None = None) -> tuple[Snapshot, int]:
    """The snapshot under its new name, and about how many of its bytes are text.

    Chunks are checked as they come, and `held` follows the memory that this takes.
    """
    size = file.seek(0, os.SEEK_END)
    if size > limits.UPLOAD_BYTES:
        raise TooLargeError(f"the snapshot has {size:,} bytes; the limit is {limits.UPLOAD_BYTES:,}")
    metered = _MeteredFile(file, held or Reservation(WorkSpace(None), 0))
    stream = container.decode(b"snap", cast(BinaryIO, metered), header_limit=2 * limits.JSON_BODY_BYTES)
    with _refusing():
        fields, arrays = next(stream, Section({}, {}))
        head, remembered = _Head.model_validate(fields), receipts.from_arrays(arrays)
        settings = _checked_settings(head.settings)
        vector_and_id_bytes = settings.dimension * np.dtype(settings.dtype).itemsize + 8
        text_bytes = size - head.count * vector_and_id_bytes
        if text_bytes < 0:
            raise FormatError("is damaged or cut short")
        if head.id_kind is None and (head.count or head.next_id):
            raise FormatError("does not say which kind of id it holds")
    new = parse_new_index({"name": name, "dimension": settings.dimension, "shards": shards})
    settings = settings.model_copy(update={"name": new.name, "shards": new.shards or settings.shards})
    state = State(settings, 0, head.id_kind, head.next_id, head.column_types, 0, head.next_expiry, remembered)
    return Snapshot(state, head.count, _checked_chunks(stream, metered, state, head.count, text_bytes)), text_bytes


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise InvalidInputError(f"the snapshot {error}", "invalid_snapshot") from None
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"the snapshot has a bad header: {'.'.join(map(str, first['loc']))[:80]}: {first['msg']}"
        raise InvalidInputError(problem, "invalid_snapshot") from None


def _checked_settings(settings: Settings) -> Settings:
    try:
        given = settings.model_dump(include=set(NewIndex.model_fields)) | {"dimension": settings.feature_count}
        divisors = settings.divisors and settings.given_divisors(settings.divisors)[: settings.number_count]
        check_encoding(settings, Settings.create(parse_new_index(given | {"scale": divisors})))
    except InvalidInputError as error:
        raise FormatError(f"has bad settings: {error.detail}") from None
    is_fitted = settings.scale in ("standard", "minmax") and settings.divisors is not None
    if not is_fitted and settings.scale != ("none" if divisors is None else divisors):
        raise FormatError("has bad settings: scale and divisors disagree")
    return settings


def _checked_chunks(
    stream: Iterator[Section], metered: _MeteredFile, state: State, count: int, text_bytes: int
) -> Iterator[Points]:
    space, seen = Space.of(state.settings), HashIndex(state.id_kind == "string")
    metered.keep(_BYTES_PER_ID * count)
    seen.reserve(count)
    metadata_allowance = _METADATA_GROWTH * text_bytes + _PART_BYTES
    with _refusing():
        for section in stream:
            whole = _laid_out(section.arrays, state)
            if len(seen) + len(whole) > count:
                raise FormatError(f"holds more than the {count} points that it announces")
            if isinstance(whole.ids, Texts):
                metered.keep(len(whole.ids.data))
            for part in _parts(whole):
                cancellation.check()
                try:
                    points = _checked_points(part, state, space)
                except InvalidInputError as error:
                    raise FormatError(f"has a bad point; counting from point {len(seen)}, {error.detail}") from None
                if len(repeats := np.flatnonzero(seen.extend(points.ids) >= 0)[:1]):
                    raise FormatError(f"holds the id {id_at(points.ids, repeats[0])!r} twice")
                if (metadata_allowance := metadata_allowance - len(points.metadata.data)) < 0:
                    raise FormatError("has metadata that knnd did not write")
                yield points
            metered.end_section()
        if len(seen) < count:
            raise FormatError(f"holds {len(seen)} of the {count} points that it announces")


def _laid_out(arrays: Mapping[str, Array], state: State) -> Points:
    """Points whose arrays have the right types and fit each other."""
    expected = {"vectors": (state.settings.dtype, 2), "ids": ("int64", 1)}
    text_columns = (["ids"] if state.id_kind == "string" else []) + [*{"metadata", "gaps"} & {*arrays}]
    if "lifetimes" in arrays:
        expected["lifetimes"] = ("float64", 2)
    for name in text_columns:
        expected |= {name: ("uint8", 1), f"{name}.offsets": ("int64", 1)}
    if {name: (array.dtype.name, array.ndim) for name, array in arrays.items() if name != "ages"} != expected:
        raise FormatError("has columns of the wrong kind")
    for name in text_columns:
        offsets, size = arrays[f"{name}.offsets"], len(arrays[name])
        if len(offsets) < 2 or (offsets[0], offsets[-1]) != (0, size) or (offsets[1:] < offsets[:-1]).any():
            raise FormatError(f"has {name} whose offsets do not fit their text")
    if arrays["vectors"].shape[1] != state.settings.dimension:
        raise FormatError(f"has vectors that do not have {state.settings.dimension} dimensions")
    points = codec.points_of(arrays)
    if not 0 < len(points.vectors) == len(points.ids) == len(points.metadata) == len(points.gaps or points.ids):
        raise FormatError("has columns that are empty or differ in length")
    if "lifetimes" in arrays and not lifetimes.are_valid(points.lifetimes, len(points), state.next_expiry):
        raise FormatError("has times of expiry that knnd did not write")
    return points


def _parts(points: Points) -> Iterator[Points]:
    ids, vectors, texts = points.ids, points.vectors, points.metadata

    def bytes_before(row: int) -> int:
        id_bytes = ids.offsets[row] if isinstance(ids, Texts) else 0
        return int(row * (vectors[0].nbytes + _BYTES_PER_ID) + texts.offsets[row] + id_bytes)

    start = 0
    while start < len(points):
        stop = bisect_left(range(len(points)), bytes_before(start) + _PART_BYTES, key=bytes_before)
        some_ids = ids.slice(start, stop) if isinstance(ids, Texts) else ids[start:stop]
        gaps = points.gaps.slice(start, stop) if len(points.gaps) else points.gaps
        yield Points(
            some_ids, vectors[start:stop], texts.slice(start, stop), lifetimes=points.lifetimes[start:stop], gaps=gaps
        )
        start = stop


def _checked_points(points: Points, state: State, space: Space) -> Points:
    if isinstance(points.ids, Texts):
        id_rules.check_sizes(points.ids)
        for _, ids in _slices(points.ids):
            _check_is_text(ids)
    elif points.ids.max().item() >= state.next_id:
        raise FormatError("holds an id that it would give to a new point again")
    texts = points.metadata
    if len(texts.data):
        texts = Texts.concatenate([_encoded_afresh(part, first) for first, part in _slices(texts)])
    points = replace(points, vectors=space.checked(points.vectors), metadata=texts)
    check_encoded(points, state.settings)
    return points


def _slices(texts: Texts) -> Iterator[tuple[int, Texts]]:
    weights = texts.offsets + 8 * np.arange(len(texts.offsets))  # A blank is work too.
    starts = np.unique(weights.searchsorted(np.arange(0, weights[-1], _SLICE_BYTES), "right") - 1)
    return ((start, texts.slice(start, stop)) for start, stop in pairwise([*starts.tolist(), len(texts)]))


def _check_is_text(ids: Texts) -> None:
    starts_inside_a_character = (ids.data[ids.offsets[:-1]] & 0b1100_0000) == 0b1000_0000
    data = ids.data.tobytes()
    if starts_inside_a_character.any() or data.decode(errors="replace").encode() != data:
        raise FormatError("has an id that is not UTF-8")


def _encoded_afresh(texts: Texts, first: int) -> Texts:
    """Parse metadata and encode it again, since filters trust it to be exactly what `metadata.encode` writes."""
    if len(texts.data) > _SLICE_BYTES + limits.METADATA_BYTES:
        raise FormatError(f"has metadata of more than {limits.METADATA_BYTES} bytes for one point")
    try:
        objects = texts.parsed()
    except orjson.JSONDecodeError:
        raise FormatError("has metadata that is not JSON") from None
    if len(objects) != len(texts) or set(map(type, objects)) != {dict}:
        raise FormatError("has metadata that is not one JSON object for each point")
    return metadata.encode(objects, first)
