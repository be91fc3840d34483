"""Reads that work on any view, local or sharded."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from knnd import limits
from knnd.algorithms.protocol import Request
from knnd.algorithms.search import check_total
from knnd.arrays import Floats, Ints
from knnd.errors import InvalidInputError, NotFoundError
from knnd.index import id_rules
from knnd.index.conditions import Filter
from knnd.index.points import STORED, Columns, Id, Ids, Points
from knnd.index.store import Found, IdKind, View
from knnd.index.texts import Texts


def neighbors(
    view: View,
    *,
    vectors: Floats | None = None,
    ids: Ids | None = None,
    request: Request,
    where: Filter | None = None,
    columns: Columns,
    place: str = "vectors[{}]",
) -> Found:
    """The neighbours of `vectors`, or of the stored points `ids`. An error names a bad vector by `place`."""
    queries = sum(len(column) for column in (vectors, ids) if column is not None)
    if request.radius is None and request.k and queries * request.k > limits.NEIGHBORS_PER_RESPONSE:
        check_total(queries * min(request.k, view.count(where) - (ids is not None)))  # Before any search is paid for.
    if vectors is not None and ids is None:
        return view.search(view.space.checked(vectors, place), request, where, columns)
    if ids is not None and vectors is None:
        return neighbors_of_stored(view, stored(view, ids, Columns(vectors=True)), request, where, columns)
    raise InvalidInputError("give either vectors or ids, and not both")


def neighbors_of_stored(view: View, points: Points, request: Request, where: Filter | None, columns: Columns) -> Found:
    """Each of `points`, which came from this view with their vectors, is left out of its own answer."""
    wider = request._replace(k=request.k and request.k + 1, spare=1)
    found = view.search(points.vectors, wider, where, columns)
    counts = np.diff(found.offsets)
    dropped = found.points.ages == np.repeat(points.ages, counts)
    offsets = _offsets_without(found.offsets, np.flatnonzero(dropped))
    if request.k is not None:  # A point that the filter or older twins kept out leaves one neighbour too many.
        dropped[found.offsets[1:][np.diff(offsets) > request.k] - 1] = True
        offsets = _offsets_without(found.offsets, np.flatnonzero(dropped))
    kept = np.flatnonzero(~dropped)
    check_total(len(kept))
    return Found(offsets, found.distances[kept], found.points.take(kept), found.exact)


def _offsets_without(offsets: Ints, dropped: Ints) -> Ints:
    return offsets - dropped.searchsorted(offsets)


def stored(view: View, ids: Ids, columns: Columns = STORED) -> Points:
    present, points = view.get(ids, columns)
    if not present.all():
        unknown = ids.take(np.flatnonzero(~present)[:1]).tolist()[0]
        raise NotFoundError(f"index {view.state.settings.name!r} has no point with id {unknown!r}", "unknown_id")
    return points


def parse_ids(values: Sequence[Id], kind: IdKind | None) -> Ids:
    """`kind` is that of the index, or None if it has had no write."""
    if not values:
        return Texts.blank(0) if kind == "string" else np.empty(0, np.int64)
    expected = {"integer": int, "string": str, None: str if isinstance(values[0], str) else int}[kind]
    if set(map(type, values)) != {expected}:
        position = next(i for i, value in enumerate(values) if type(value) is not expected)
        name = "string" if expected is str else "integer"
        rule = f"this index holds {name} ids" if kind else "ids are either all integers or all strings"
        raise InvalidInputError(f"ids[{position}] is no {name}; {rule}", "wrong_id_kind")
    return _string_ids(values) if expected is str else _integer_ids(values)


def _integer_ids(values: Sequence[Any]) -> Ints:
    try:
        return np.array(values, np.int64)
    except OverflowError:
        position = next(i for i, value in enumerate(values) if not -(2**63) <= value < 2**63)
        raise InvalidInputError(f"ids[{position}] does not fit a signed 64-bit integer", "invalid_id") from None


def _string_ids(values: Sequence[Any]) -> Texts:
    try:
        ids = Texts.of([value.encode() for value in values])
    except UnicodeEncodeError as error:
        raise InvalidInputError(f"ids[{values.index(error.object)}] is not valid Unicode", "invalid_id") from None
    id_rules.check_sizes(ids)
    return ids


def fit_divisors(view: View, scale: Literal["standard", "minmax"]) -> list[float]:
    return divisors_of((points.vectors for points in view.chunks(Columns(vectors=True))), scale)


def divisors_of(chunks: Iterable[Floats], scale: Literal["standard", "minmax"]) -> list[float]:
    """Each dimension's standard deviation or range, or 1 where it is constant."""
    low: Any = np.inf
    high: Any = -np.inf
    mean: Any = 0.0
    root: Any = 0.0  # Of the sum of squared deviations. The sum itself underflows for tiny values.
    count = 0
    for chunk in filter(len, chunks):
        columns = np.ascontiguousarray(chunk.T, np.float64)
        low, high = np.minimum(low, columns.min(axis=1)), np.maximum(high, columns.max(axis=1))
        if scale == "standard":  # Chan's pairwise update, which does not cancel under a large offset.
            shift, share = columns.mean(axis=1) - mean, len(chunk) / (count + len(chunk))
            unit = np.ldexp(1.0, np.frexp(high - low)[1])
            within = (columns / unit[:, None]).std(axis=1) * np.sqrt(len(chunk)) * unit
            root = np.hypot(np.hypot(root, within), shift * np.sqrt(count * share))
            mean = mean + shift * share
        count += len(chunk)
    if not count:
        raise InvalidInputError(
            f"scale {scale!r} is fitted to the stored points, and the index is empty", "empty_index"
        )
    spread = root / np.sqrt(count) if scale == "standard" else high - low
    return [float(value) for value in np.where((low < high) & (spread > 0), spread, 1)]
