"""Conditions on a point's id and on its vector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knnd.errors import InvalidInputError
from knnd.kernels.columns import boxes
from knnd.model.arrays import Floats, Ints, Mask
from knnd.model.settings import Settings
from knnd.store.filters.conditions import COMPARISONS, Filter, RowByRow, Source
from knnd.store.points import Id, Ids
from knnd.store.texts import Texts


@dataclass(frozen=True)
class IdAmong(Filter):
    """The id is one of these, which are all of one kind."""

    ids: frozenset[Id]

    @cached_property
    def _column(self) -> Ids:
        texts = [each.encode() for each in self.ids if isinstance(each, str)]
        return Texts.of(texts) if texts else np.fromiter(self.ids, np.int64, len(self.ids))

    def check(self, settings: Settings, id_kind: str | None) -> None:
        if self.ids:
            _check_kind(next(iter(self.ids)), id_kind)

    def mask(self, source: Source, start: int, stop: int) -> Mask:
        mask = np.zeros(stop - start, np.bool_)
        mask[source.versions(self._column, start, stop) - start] = True
        return mask

    def test(self, source: Source, rows: Ints) -> Mask:
        return np.isin(rows, source.versions(self._column, 0, len(source)))

    def listed(self, source: Source, stop: int, most: int) -> Ints | None:
        return np.sort(source.versions(self._column, 0, stop)) if len(self.ids) <= most else None


@dataclass(frozen=True)
class IdCompared(RowByRow):
    """The id is above or below an operand, in the order in which points are listed."""

    comparison: str
    operand: Id

    def check(self, settings: Settings, id_kind: str | None) -> None:
        _check_kind(self.operand, id_kind)

    def test_piece(self, source: Source, rows: Ints) -> Mask:
        ids, holds = source.ids.take(rows), COMPARISONS[self.comparison]
        if isinstance(ids, Texts) != isinstance(self.operand, str):
            return np.zeros(len(rows), np.bool_)
        if isinstance(ids, Texts):
            return np.array([holds(each, self.operand) for each in ids.tolist()], np.bool_)
        mask: Mask = holds(ids, self.operand)
        return mask


def _check_kind(operand: Id, id_kind: str | None) -> None:
    """No id equals one of the other kind, so `$ne` would hold for every point."""
    if id_kind and isinstance(operand, str) != (id_kind == "string"):
        raise InvalidInputError(
            f"filter has an $id that is no {id_kind}; this index holds {id_kind} ids", "wrong_id_kind"
        )


@dataclass(frozen=True)
class InBox(RowByRow):
    """Each coordinate, as written, is within its bounds. Under haversine, longitudes run east from `low` to `high`."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    def check(self, settings: Settings, id_kind: str | None) -> None:
        if len(self.low) not in (settings.number_count, settings.dimension):  # The numbers lead each vector.
            unit = "features that are numbers" if settings.categorical else "dimensions"
            problem = f"{len(self.low)} values in min and max; this index has {settings.number_count} {unit}"
            raise InvalidInputError(f"filter has a $box with {problem}", "wrong_dimension")
        bounds = np.array([self.low, self.high])
        if settings.metric == "haversine":
            if (np.isfinite(bounds) & (np.abs(bounds) > (90, 360))).any():
                problem = "a latitude beyond 90 or a longitude beyond 360; the order is [lat, lon]"
                raise InvalidInputError(f"filter has a $box with {problem}", "invalid_filter")
            bounds = bounds[:, :1]
        if len(axes := np.flatnonzero(bounds[0] > bounds[1])):
            raise InvalidInputError(f"filter has a $box with min[{axes[0]}] above max[{axes[0]}]", "invalid_filter")

    def test_piece(self, source: Source, rows: Ints) -> Mask:
        vectors, mask = source.vectors.filled, np.zeros(len(rows), np.bool_)
        if len(self.low) > vectors.shape[1]:  # The dimension has changed since the check.
            return mask
        with np.errstate(over="ignore"):  # Rounded as the vectors were, so a point written on the edge is inside.
            low, high = np.array([self.low, self.high], vectors.dtype)
        if source.metric != "haversine":
            boxes.inside(vectors, rows, low, high, mask)
            return mask
        boxes.inside(vectors, rows, low[:1], high[:1], mask)
        west, east = np.nan_to_num([low[1], high[1]], neginf=-180, posinf=180)
        if east - west < 360:
            (west, east), longitudes = _wrapped(np.array([west, east])), _wrapped(vectors[rows[mask], 1])
            joined = np.logical_and if west <= east else np.logical_or
            mask[mask] = joined(longitudes >= west, longitudes <= east)
        return mask


def _wrapped(longitudes: Floats) -> Floats:
    """From -180 up to, but without, 180. Nothing is rounded."""
    return np.where(longitudes >= 180, longitudes - 360, np.where(longitudes < -180, longitudes + 360, longitudes))
