"""Turning what a caller asks for into a `Change`: every check and every choice is made here, before the log."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from knnd.engine import encoded_writes, selected_writes
from knnd.engine.conditions import Conditions
from knnd.engine.encoded_writes import Admit, Encoded
from knnd.errors import InvalidInputError, Place
from knnd.model.arrays import Floats, Ints
from knnd.model.names import is_same
from knnd.model.settings import Changes, Settings
from knnd.search.space import Space
from knnd.store import id_rules, lifetimes, metadata, scaling
from knnd.store.features.columns import FeatureColumns
from knnd.store.filters.conditions import Filter
from knnd.store.points import Columns, Ids, Points
from knnd.store.protocol import Change, State, View
from knnd.store.receipts import Receipt
from knnd.store.texts import Texts

_CHUNK_VALUES = 1 << 18
_NO_POINTS = Points()


@dataclass(slots=True)  # Never changed, but freezing is slow.
class Write:
    """For a known id, a column that is None keeps its old value."""

    ids: Ids | None = None
    vectors: Floats | FeatureColumns | None = None  # Raw features are encoded under the commit lock.
    metadata: Texts | None = None
    labels: Sequence[Any] | None = None
    replace_all: bool = False
    changes: Changes | None = None  # Take effect in the same step; a scale is fitted to the points after it.
    column_types: Mapping[str, str] | None = None  # Added to those that the index remembers.
    label_column: str | None = None  # The names that the labels and the ids had in a file, to be remembered.
    id_column: str | None = None
    blank_keeps: bool = False  # A known id whose metadata is blank keeps its old metadata.
    merge: bool = False  # The metadata is merge patches.
    ttl: float | None = None  # Infinite for none.
    conditions: Conditions | None = None
    replacing: Filter | None = None  # Its matches are deleted, unless the write names them.
    receipt: Receipt | None = None  # Of the write that makes an index. Others get theirs as they commit.
    lengths: dict[str, int] = field(init=False)  # Of the columns that are given.
    size: tuple[int, int] = field(init=False)  # The number of points, and the bytes of their texts.

    def __post_init__(self) -> None:
        columns = {"vectors": self.vectors, "ids": self.ids, "metadata": self.metadata, "labels": self.labels}
        self.lengths = {name: len(column) for name, column in columns.items() if column is not None}
        text_bytes = sum([column.nbytes for column in (self.ids, self.metadata) if isinstance(column, Texts)])
        self.size = max(self.lengths.values(), default=0), text_bytes

    def take(self, rows: Ints) -> "Write":
        vectors = self.vectors
        if vectors is not None:
            vectors = vectors[rows] if isinstance(vectors, np.ndarray) else vectors.take(rows)
        return replace(
            self,
            ids=None if self.ids is None else self.ids.take(rows),
            vectors=vectors,
            metadata=None if self.metadata is None else self.metadata.take(rows),
            labels=None if self.labels is None else [self.labels[row] for row in rows.tolist()],
        )


class Written(NamedTuple):
    """The ids that a write stored, and the size of the index after it."""

    ids: Ids
    count: int  # type: ignore[assignment]
    deleted: int = 0
    skipped: Ids = _NO_POINTS.ids


def resolve_write(write: Write, view: View, state: State, admit: Admit = lambda _: None) -> Change | None:
    if write.conditions is None and write.replacing is None:
        return _resolve_plain(write, view, state, admit)
    rows = _rows_to_write(write, view, state)
    try:
        change = _resolve_plain(write if rows is None else write.take(rows), view, state, admit)
    except InvalidInputError as error:
        error.relocate(lambda at: at if rows is None or at.row is None else Place(at.field, int(rows[at.row])))
        raise
    if write.replacing is not None and len(stale := selected_writes.unnamed(write.replacing, write.ids, view, state)):
        return replace(change or Change(replace(state, sequence=state.sequence + 1)), deleted=stale)
    return change


def _rows_to_write(write: Write, view: View, state: State) -> Ints | None:
    """The rows that meet the write's conditions, or None if all do."""
    if write.conditions is None or not (count := _count(write)):
        return None
    ids = id_rules.generated(state, count) if write.ids is None else write.ids
    id_rules.check_kind(ids, state.id_kind)
    texts = write.metadata or Texts.blank(count)
    if write.labels is not None and write.conditions.newer == "label":
        texts = metadata.with_labels(texts, write.labels)
    if (met := write.conditions.met(view, ids, texts)).all():
        return None
    id_rules.checked(ids, state.id_kind)
    return np.flatnonzero(met)


def _resolve_plain(write: Write, view: View, state: State, admit: Admit) -> Change | None:
    settings = state.settings if write.changes is None else state.settings.changed(write.changes)
    for role in ("label_column", "id_column"):  # Callers rely on a name, so it keeps its first spelling.
        if (name := getattr(write, role)) and not is_same(name, getattr(settings, role)):
            settings = settings.model_copy(update={role: name})
    if write.replace_all and settings.features != state.settings.features and not isinstance(settings.scale, list):
        settings = settings.model_copy(update={"divisors": None})  # They were fitted to other features.
    count = _count(write)
    encoded = encoded_writes.encoded(write.vectors, write.ids, settings, view, write.replace_all, admit)
    settings = encoded.settings
    settings = state.settings if settings is not state.settings and settings == state.settings else settings
    rescaled = settings.needs_fitting or settings.divisors != view.state.settings.divisors
    points, id_kind, next_id = None, state.id_kind, state.next_id
    if count:
        space = view.space if settings is view.state.settings else Space.of(settings)
        points = _whole_points(write, encoded, view, state, replace(space, divisors=None) if rescaled else space)
        id_kind, next_id = id_rules.after_writing(state, points.ids)
    if rescaled:
        settings = _rescaled(settings, None if write.replace_all else view, points)
    column_types = {**state.column_types, **write.column_types} if write.column_types else state.column_types
    if not (points or write.replace_all or write.column_types or settings is not state.settings):
        return None
    next_expiry = min(state.next_expiry, lifetimes.earliest(points.lifetimes)) if points else state.next_expiry
    receipts = state.receipts.adding([write.receipt]) if write.receipt else state.receipts
    after = State(
        settings, state.sequence + 1, id_kind, next_id, column_types, next_expiry=next_expiry, receipts=receipts
    )
    return Change(after, clear=write.replace_all, written=points)


def _count(write: Write) -> int:
    if not (lengths := write.lengths):
        return 0
    (first, count), *others = lengths.items()
    for name, length in others:
        if length != count:
            raise InvalidInputError(f"{name} has {length} entries, but {first} has {count}", "length_mismatch")
    if write.vectors is None and write.ids is None:
        raise InvalidInputError(f"{first} needs vectors for new points, or ids for stored ones", "missing_vector")
    if first == "ids" and not others and write.ttl is None and (count or write.replacing is None):
        raise InvalidInputError("ids alone change nothing: add vectors, metadata or labels", "missing_vector")
    return count


def _whole_points(write: Write, encoded: Encoded, view: View, state: State, space: Space) -> Points:
    vectors, gaps = None if encoded.vectors is None else space.checked(encoded.vectors), encoded.gaps
    if write.ids is None:
        assert vectors is not None
        ids: Ids = id_rules.generated(state, len(vectors))
    else:
        ids = id_rules.checked(write.ids, state.id_kind)
    texts, default_ttl = write.metadata, encoded.settings.ttl
    may_keep_ttl = write.ttl is None and (default_ttl is not None or state.next_expiry < math.inf)
    needs_stored = texts is None or write.merge or write.blank_keeps
    wanted = Columns(vectors=vectors is None, metadata=needs_stored, lifetimes=may_keep_ttl)
    may_be_known = write.ids is not None and not write.replace_all and view.state.id_kind is not None
    known, old = view.get(ids, wanted) if may_be_known and any(wanted) else (np.zeros(len(ids), bool), _NO_POINTS)
    if vectors is None:
        if not known.all():
            raise InvalidInputError(
                (Place("ids", int(known.argmin())), " is a new point, so it needs a vector"), "missing_vector"
            )
        old = encoded_writes.recoded(old, view, encoded.settings)
        vectors, gaps = old.vectors, old.gaps
    if texts is None or needs_stored:
        stored = old.metadata.spread(known.nonzero()[0], len(ids))
        texts = stored if texts is None else metadata.merged(stored, texts) if write.merge else texts.filled(stored)
    texts = texts if write.labels is None else metadata.with_labels(texts, write.labels)
    return Points(
        ids, vectors, texts, lifetimes=lifetimes.renewed(write.ttl, default_ttl, known, old.lifetimes), gaps=gaps
    )


def _rescaled(settings: Settings, view: View | None, written: Points | None) -> Settings:
    """Fit the divisors if need be, and refuse any that would put a point out of range."""

    def kept() -> Iterator[Floats]:
        if view:
            for points in encoded_writes.kept(view, written.ids if written else None):
                yield encoded_writes.recoded(points, view, settings).vectors

    def afterwards() -> Iterator[Floats]:
        yield from kept()
        if written:
            step = max(1, _CHUNK_VALUES // settings.dimension)
            yield from (written.vectors[start : start + step] for start in range(0, len(written), step))

    if settings.divisors is None and settings.scale in ("standard", "minmax"):
        divisors = scaling.fit_to_numbers(afterwards(), settings.scale, settings)
        settings = settings.model_copy(update={"divisors": divisors})
    if settings.divisors is not None:
        space = Space.of(settings)
        if written:
            space.checked(written.vectors)
        scaling.check_in_range(space, kept())
    return settings
