"""Points as columns: what is written, stored, logged and found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from knnd.kernels.columns import texts as kernels
from knnd.model.arrays import Array, Floats, Ints
from knnd.resources import threads
from knnd.store import lifetimes
from knnd.store.texts import Texts

Id = int | str
Ids = Ints | Texts  # int64, or UTF-8. Both have `len`, `take`, `tolist` and `nbytes`.


class Columns(NamedTuple):
    """Which columns a reader wants."""

    ids: bool = False
    vectors: bool = False
    metadata: bool = False
    fields: tuple[str, ...] = ()  # Dotted paths into the metadata.
    lifetimes: bool = False


STORED = Columns(ids=True, vectors=True, metadata=True, lifetimes=True)


@dataclass(slots=True, eq=False)
class Field:
    """One metadata field of some points, dictionary-encoded: point i has the value numbered codes[i].

    The values may include unused ones, and equal ones such as 1 and 1.0. A missing field reads as null.
    """

    codes: Ints
    values: Texts  # As JSON.
    numbers: Floats  # float64; NaN for a value that is no number.
    decoded: Array | None = None  # The values as Python objects, if they are few and none is a list or an object.

    @staticmethod
    def missing(count: int) -> "Field":
        """The field of `count` points that all lack it."""
        return Field(np.zeros(count, np.int32), _ONLY_NULL, _ONLY_NAN, _ONLY_NONE)

    def take(self, positions: Ints) -> "Field":
        return Field(gather(self.codes, positions), self.values, self.numbers, self.decoded)

    def compact(self) -> "Field":
        """The same field with no more values than points, so that work on the values is bounded by the points."""
        if len(self.values) <= len(self.codes):
            return self
        used, codes = np.unique(self.codes, return_inverse=True)
        return Field(codes, self.values.take(used), self.numbers[used])

    def texts(self) -> Texts:
        """Each point's value as JSON."""
        return self.values.take(self.codes)

    def tolist(self) -> list[Any]:
        """Each point's value as a Python object."""
        values: list[Any] = self.texts().parsed() if self.decoded is None else self.decoded.take(self.codes).tolist()
        return values

    @staticmethod
    def concatenate(parts: Sequence["Field"]) -> "Field":
        if all(part.values is parts[0].values for part in parts):  # They come from one column.
            return replace(parts[0], codes=np.concatenate([part.codes for part in parts]))
        parts = [part.compact() for part in parts]
        starts = np.cumsum([0, *(len(part.values) for part in parts)])
        return Field(
            np.concatenate([part.codes + start for part, start in zip(parts, starts, strict=False)]),
            Texts.concatenate([part.values for part in parts]),
            np.concatenate([part.numbers for part in parts]),
        )


_NO_INTS = np.empty(0, np.int64)
_NO_VECTORS = np.empty((0, 0))
_NO_TEXTS = Texts.blank(0)
_ONLY_NULL = Texts.of([b"null"])
_ONLY_NAN = np.array([np.nan])
_ONLY_NONE = np.array([None])


@dataclass(slots=True, eq=False)
class Points:
    """Some points, one column for each of their parts. Nothing changes them once they are made.

    A column that was not asked for is empty. Points to be written need ids and vectors.
    """

    ids: Ids = field(default_factory=lambda: _NO_INTS)
    vectors: Floats = field(default_factory=lambda: _NO_VECTORS)
    metadata: Texts = _NO_TEXTS  # Objects as orjson writes them; a blank text is {}. See `store.metadata`.
    ages: Ints = field(default_factory=lambda: _NO_INTS)  # Distinct within one view; lower is older.
    fields: Mapping[str, Field] = field(default_factory=dict)
    lifetimes: Floats = field(default_factory=lambda: lifetimes.NONE)  # Empty if none expires; see `store.lifetimes`.
    gaps: Texts = _NO_TEXTS  # Comes with the vectors: which numbers were imputed. It may be empty if none was.

    def __len__(self) -> int:
        return len(self.ages) or len(self.ids)

    @property
    def nbytes(self) -> int:
        optional = self.lifetimes.nbytes + self.gaps.data.size
        return self.ids.nbytes + self.vectors.nbytes + self.metadata.nbytes + self.ages.nbytes + optional

    def take(self, positions: Ints) -> "Points":
        return Points(
            self.ids.take(positions) if len(self.ids) else self.ids,
            self.vectors.take(positions, axis=0) if len(self.vectors) else self.vectors,
            self.metadata.take(positions) if len(self.metadata) else self.metadata,
            self.ages.take(positions) if len(self.ages) else self.ages,
            {path: values.take(positions) for path, values in self.fields.items()},
            self.lifetimes.take(positions, axis=0) if len(self.lifetimes) else self.lifetimes,
            gaps=self.gaps.take(positions) if len(self.gaps) else self.gaps,
        )

    @staticmethod
    def concatenate(parts: Sequence["Points"]) -> "Points":
        """Join at least one part. Each must have the same columns."""
        parts = list(filter(len, parts)) or parts[:1]
        if len(parts) == 1:
            return parts[0]
        return Points(
            concatenate_ids([part.ids for part in parts]),
            np.concatenate([part.vectors for part in parts]),
            Texts.concatenate([part.metadata for part in parts]),
            np.concatenate([part.ages for part in parts]),
            {path: Field.concatenate([part.fields[path] for part in parts]) for path in parts[0].fields},
            _joined_lifetimes(parts),
            gaps=_joined_gaps(parts),
        )


def _joined_lifetimes(parts: Sequence[Points]) -> Floats:
    if not any(len(part.lifetimes) for part in parts):
        return lifetimes.NONE
    return np.concatenate([part.lifetimes if len(part.lifetimes) else lifetimes.endless(len(part)) for part in parts])


def _joined_gaps(parts: Sequence[Points]) -> Texts:
    if not any(len(part.gaps) for part in parts):
        return _NO_TEXTS
    return Texts.concatenate([part.gaps if len(part.gaps) else Texts.blank(len(part)) for part in parts])


def gather(column: Ints, positions: Ints) -> Ints:
    """`column.take(positions)`, on several threads if there are many. Every position must be in range."""
    if len(positions) < threads.WORTH_SPLITTING:
        return column.take(positions)
    out = np.empty(len(positions), column.dtype)
    # In its default mode, `take` would fill a copy of `out` first.
    threads.run_in_slices(lambda some: column.take(positions[some], out=out[some], mode="clip"), len(out))
    return out


def concatenate_ids(parts: Sequence[Ids]) -> Ids:
    if texts := [part for part in parts if isinstance(part, Texts)]:
        return Texts.concatenate(texts)
    return np.concatenate([_NO_INTS, *(part for part in parts if not isinstance(part, Texts))])


def id_at(ids: Ids, position: int) -> Id:
    point_id: Id = ids.take(np.array([position])).tolist()[0]
    return point_id


def id_order(ids: Ids) -> Ints:
    """The positions that sort `ids`: by value, or by code point."""
    if not isinstance(ids, Texts):
        return np.argsort(ids)
    order = np.arange(len(ids))
    kernels.sort(ids.data, ids.offsets, order, np.empty_like(order))
    return order
