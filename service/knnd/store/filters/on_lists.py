"""Conditions on a list as a whole. No column holds lists, so these read the rows' JSON."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import orjson

from knnd.kernels.columns import json_paths
from knnd.model.arrays import Ints, Mask
from knnd.resources import cancellation
from knnd.store.columns.extraction import Extraction, find_path
from knnd.store.columns.field_column import PIECE_BYTES
from knnd.store.columns.field_values import Condition
from knnd.store.filters.conditions import FieldUse, Filter, RowByRow, Source
from knnd.store.filters.on_values import Exists
from knnd.store.texts import Texts

ELEMENT = "element"  # The field by which conditions name an element itself.
_WRAPPING = Texts.of([b'{"%s":' % ELEMENT.encode(), b"}"])


@dataclass(frozen=True)
class _OnLists(RowByRow):
    """Some list at a path is accepted. A list inside that list is only an element."""

    path: str

    @abstractmethod
    def accepts(self, lists: Texts, sizes: Ints) -> Mask: ...

    def test_piece(self, source: Source, rows: Ints) -> Mask:
        metadata, mask, done = source.metadata, np.zeros(len(rows), np.bool_), 0
        for run in metadata.split(rows, PIECE_BYTES):
            cancellation.check()
            lists, owners, _ = find_path(metadata.take(run), self.path, json_paths.ONLY_LISTS)
            json_paths.count_elements(lists.data, lists.offsets, sizes := np.empty(len(lists), np.int64))
            mask[done + owners[self.accepts(lists, sizes)]] = True
            done += len(run)
        return mask

    def fields(self) -> Iterator[FieldUse]:
        yield FieldUse(self.path, False, Exists(self.path))


@dataclass(frozen=True)
class HasSize(_OnLists):
    """The field is a list of so many elements."""

    size: int

    def accepts(self, lists: Texts, sizes: Ints) -> Mask:
        accepted: Mask = sizes == self.size
        return accepted


@dataclass(frozen=True)
class HasElement(_OnLists):
    """One element of the list matches all of a filter: on its fields or, if `is_on_values`, on `ELEMENT`."""

    where: Filter
    is_on_values: bool

    def accepts(self, lists: Texts, sizes: Ints) -> Mask:
        owners = np.repeat(np.arange(len(lists)), sizes)
        elements = Texts(np.empty_like(lists.data), np.empty(len(owners) + 1, np.int64))
        json_paths.split_lists(lists.data, lists.offsets, elements.data, elements.offsets)
        if self.is_on_values:
            objects = _wrapped(elements)
        else:
            objects, positions = _objects_among(elements)
            owners = owners[positions]
        source, accepted = cast("Source", _Elements(objects, not self.is_on_values)), np.zeros(len(lists), np.bool_)
        if len(objects):
            accepted[owners[self.where.mask(source, 0, len(objects))]] = True
        return accepted

    def fields(self) -> Iterator[FieldUse]:
        yield from super().fields()
        for path, lack_helps, present in self.where.fields():
            inner = path.removeprefix(ELEMENT) if self.is_on_values else f".{path}"
            if inner:
                yield FieldUse(self.path + inner, lack_helps, HasElement(self.path, present, self.is_on_values))


class _Elements:
    """Some elements as the rows of a table, with as much of a `Source` as conditions on metadata use."""

    def __init__(self, metadata: Texts, searches_lists: bool) -> None:
        self.metadata, self._searches_lists = metadata, searches_lists

    def field(self, path: str) -> "_ElementField":
        extraction = Extraction(path, whole=False)
        extraction.extend(self.metadata)
        return _ElementField(extraction, self._searches_lists)


@dataclass(frozen=True)
class _ElementField:
    """One field of `_Elements`."""

    extraction: Extraction
    searches_lists: bool

    def matching(self, condition: Condition, start: int, stop: int) -> Mask:
        self.extraction.extracted.mark(condition, start, self.searches_lists, mask := np.empty(stop - start, np.bool_))
        return mask


def _wrapped(elements: Texts) -> Texts:
    """Each element as the field `ELEMENT` of an object."""
    parts = np.tile([0, 0, 1], (len(elements), 1))
    parts[:, 1] = np.arange(len(elements)) + len(_WRAPPING)
    pieces = Texts.concatenate([_WRAPPING, Texts(elements.data[: elements.offsets[-1]], elements.offsets)])
    joined = pieces.take(parts.ravel())
    return Texts(joined.data, joined.offsets[::3].copy())


def _objects_among(elements: Texts) -> tuple[Texts, Ints]:
    """The elements that have fields, and their positions. The fields of a list are its positions."""
    first_bytes = elements.data[elements.offsets[:-1]]
    objects, lists = np.flatnonzero(first_bytes == ord("{")), np.flatnonzero(first_bytes == ord("["))
    numbered = [{str(at): value for at, value in enumerate(each)} for each in elements.take(lists).parsed()]
    texts = Texts.of([bytes(memoryview(orjson.dumps(each))) for each in numbered])
    return Texts.concatenate([elements.take(objects), texts]), np.concatenate([objects, lists])
