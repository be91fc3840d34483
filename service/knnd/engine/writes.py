"""Turning what a caller asks for into a `Change`: every check and every choice is made here, before the log."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from knnd.engine import encoded_writes
from knnd.engine.encoded_writes import Admit, Encoded
from knnd.errors import InvalidInputError, Place
from knnd.model.arrays import Floats, Ints
from knnd.model.settings import Changes, Settings
from knnd.resources import cancellation
from knnd.search.space import Space
from knnd.store import id_rules, metadata, reads, scaling
from knnd.store.columns.hash_index import previous_duplicates
from knnd.store.features.columns import FeatureColumns
from knnd.store.filters.conditions import Filter
from knnd.store.points import Columns, Ids, Points, concatenate_ids
from knnd.store.protocol import Change, State, View
from knnd.store.texts import Texts

_CHUNK_VALUES = 1 << 18


@dataclass(frozen=True)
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

    @property
    def lengths(self) -> dict[str, int]:
        columns = {"vectors": self.vectors, "ids": self.ids, "metadata": self.metadata, "labels": self.labels}
        return {name: len(column) for name, column in columns.items() if column is not None}

    @property
    def size(self) -> tuple[int, int]:
        """The number of points, and the bytes of their texts."""
        text_bytes = sum(column.nbytes for column in (self.ids, self.metadata) if isinstance(column, Texts))
        return max(self.lengths.values(), default=0), text_bytes


class Written(NamedTuple):
    """The ids that a write stored, and the size of the index after it."""

    ids: Ids
    count: int  # type: ignore[assignment]


def resolve_write(write: Write, view: View, state: State, admit: Admit = lambda _: None) -> Change | None:
    settings = state.settings if write.changes is None else state.settings.changed(write.changes)
    if names := {name: value for name in ("label_column", "id_column") if (value := getattr(write, name))}:
        settings = settings.model_copy(update=names)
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
    after = State(settings, state.sequence + 1, id_kind, next_id, column_types)
    return Change(after, clear=write.replace_all, written=points)


def resolve_patch(point_id: Ids, patch: dict[str, Any], view: View, state: State) -> Change:
    old = reads.stored(view, point_id, Columns(vectors=True, metadata=True))
    patched = metadata.encode([metadata.merge_patch(old.metadata.parsed()[0], patch)])
    return Change(
        replace(state, sequence=state.sequence + 1), written=Points(point_id, old.vectors, patched, gaps=old.gaps)
    )


def resolve_delete(ids: Ids | None, where: Filter | None, view: View, state: State) -> Change | None:
    if ids is None and where is None:
        raise InvalidInputError("a delete needs ids, or a filter that is not empty", "empty_selector")
    deleted = selected_ids(ids, where, view, state)
    return Change(replace(state, sequence=state.sequence + 1), deleted=deleted) if len(deleted) else None


def selected_ids(ids: Ids | None, where: Filter | None, view: View, state: State) -> Ids:
    """The stored points that a write is to change, each once: those among `ids`, if given, that match."""
    if view.state.id_kind is None or (ids is not None and not len(ids)):
        return concatenate_ids([])
    with cancellation.scope(None):  # This thread may be serving another caller's request.
        if where is not None:
            _check_fields_are_known(where, view)
        if ids is None:
            return concatenate_ids([chunk.ids for chunk in view.chunks(Columns(ids=True), where)])
        id_rules.check_kind(ids, state.id_kind)
        _, found = view.get(ids, Columns(ids=True), where)
        return found.ids.take(np.flatnonzero(previous_duplicates(found.ages) < 0))


def _check_fields_are_known(where: Filter, view: View) -> None:
    """Every point lacks a misspelt field, so a condition that its lack satisfies would select them all."""
    for path, _, present in dict.fromkeys(use for use in where.fields() if use.lack_helps):
        if view.count() and not view.count(present):
            problem = f"no point has the metadata field {path[:100]!r}, so the condition on it holds for every point"
            advice = "a point's id is no field: use `$id`, or `ids`" if path in ("id", "_id") else "check its spelling"
            raise InvalidInputError(f"{problem}; {advice}. Nothing was changed", "unknown_field")


def _count(write: Write) -> int:
    if not (lengths := write.lengths):
        return 0
    (first, count), *others = lengths.items()
    for name, length in others:
        if length != count:
            raise InvalidInputError(f"{name} has {length} entries, but {first} has {count}", "length_mismatch")
    if write.vectors is None and write.ids is None:
        raise InvalidInputError(f"{first} needs vectors for new points, or ids for stored ones", "missing_vector")
    if first == "ids" and not others:
        raise InvalidInputError("ids alone change nothing: add vectors, metadata or labels", "missing_vector")
    return count


def _whole_points(write: Write, encoded: Encoded, view: View, state: State, space: Space) -> Points:
    vectors, gaps = None if encoded.vectors is None else space.checked(encoded.vectors), encoded.gaps
    if write.ids is None:
        assert vectors is not None
        ids: Ids = id_rules.generated(state, len(vectors))
    else:
        ids = id_rules.checked(write.ids, state.id_kind)
    texts = write.metadata
    if vectors is None or texts is None:
        may_be_known = write.ids is not None and not write.replace_all and view.state.id_kind is not None
        wanted = Columns(vectors=vectors is None, metadata=texts is None)
        known, old = view.get(ids, wanted) if may_be_known else (np.zeros(len(ids), bool), Points())
        if vectors is None and not known.all():
            raise InvalidInputError(
                (Place("ids", int(known.argmin())), " is a new point, so it needs a vector"), "missing_vector"
            )
        if vectors is None:
            old = encoded_writes.recoded(old, view, encoded.settings)
            vectors, gaps = old.vectors, old.gaps
        texts = _spread(old.metadata, known.nonzero()[0], len(ids)) if texts is None else texts
    texts = texts if write.labels is None else metadata.with_labels(texts, write.labels)
    return Points(ids, vectors, texts, gaps=gaps)


def _spread(texts: Texts, positions: Ints, count: int) -> Texts:
    """`count` texts: these at those ascending positions, and blanks elsewhere."""
    if len(positions) == count:
        return texts
    if not len(texts.data):
        return Texts.blank(count)
    offsets = np.zeros(count + 1, np.int64)
    offsets[positions + 1] = np.diff(texts.offsets)
    return Texts(texts.data, offsets.cumsum())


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
