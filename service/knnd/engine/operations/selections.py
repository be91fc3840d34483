"""Searches that choose their answer from more neighbours than they return: by groups, or for diversity."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knnd.model.arrays import Floats, Ints
from knnd.resources import cancellation, reservation
from knnd.search.batch import offsets_of
from knnd.search.protocol import SearchParams
from knnd.search.rounds import check_total
from knnd.store import reads
from knnd.store.filters.conditions import Filter
from knnd.store.filters.parser import all_of
from knnd.store.points import Columns, Ids, Points
from knnd.store.protocol import Found, View

_ROUND_BYTES = 16 << 20
_NEIGHBOR_BYTES = 128


@dataclass(slots=True)
class Queries:
    """Some queries of one request: vectors or, if those are None, stored points."""

    view: View
    search: SearchParams
    columns: Columns
    where: Filter | None
    vectors: Floats | None
    ids: Ids | None

    def __len__(self) -> int:
        given = self.ids if self.vectors is None else self.vectors
        return 0 if given is None else len(given)

    def some(self, start: int, stop: int) -> "Queries":
        positions = np.arange(start, min(stop, len(self)))
        vectors = None if self.vectors is None else self.vectors[positions]
        ids = None if self.ids is None else self.ids.take(positions)
        return replace(self, search=self.search.of_queries(positions), vectors=vectors, ids=ids)

    def nearest(self, k: int | None, also: Filter | None = None) -> Found:
        """Candidates, which do not count against the limit on the answer unless only the radius bounds them."""
        search = self.search._replace(k=k, limit=sys.maxsize) if k else self.search
        return reads.neighbors(self.view, search, self.columns, all_of(self.where, also), self.vectors, self.ids)


class Chosen(NamedTuple):
    """The neighbours that were chosen for some queries, end to end."""

    counts: list[int]
    distances: Floats
    points: Points
    exact: bool

    @classmethod
    def among(cls, found: Found, counts: list[int], positions: Ints) -> "Chosen":
        return cls(counts, found.distances[positions], found.points.take(positions), found.exact)


class Selection(ABC):
    """A way to choose each query's answer."""

    @property
    @abstractmethod
    def most(self) -> int | None:
        """How many neighbours a query gets at most, if that is known."""

    @abstractmethod
    def depth(self, view: View) -> int:
        """About how many candidates a query draws."""

    @abstractmethod
    def columns(self, wanted: Columns) -> Columns:
        """What has to be known about each candidate."""

    @abstractmethod
    def choose(self, queries: Queries) -> Iterator[Chosen]:
        """The answers, in the order of the queries, without vectors."""

    def cost(self, view: View) -> float:
        """Roughly the seconds that choosing takes for one query."""
        return 20e-6 + 0.2e-6 * self.depth(view)

    def find(self, queries: Queries) -> Found:
        """The answer to all the queries. They go in rounds, so that few candidates are held at once."""
        view, wanted = queries.view, queries.columns
        queries = replace(queries, columns=self.columns(wanted._replace(vectors=False, metadata=False)))
        size = self.depth(view) * (_NEIGHBOR_BYTES + queries.columns.vectors * 8 * view.space.dimension)
        step, parts, total = max(1, _ROUND_BYTES // size), list[Chosen](), 0
        if len(queries) > step and queries.vectors is not None:
            view.space.checked(queries.vectors)  # So that an error counts its row from the first query.
        for start in range(0, max(1, len(queries)), step):
            cancellation.check()
            with reservation.temporary():
                reservation.hold(size * min(step, len(queries)))
                chosen = list(self.choose(queries if len(queries) <= step else queries.some(start, start + step)))
            count = sum(len(part.distances) for part in chosen)
            check_total(total := total + count, queries.search.limit)
            reservation.hold(count * _NEIGHBOR_BYTES)
            parts += chosen
        points = Points.concatenate([part.points for part in parts])
        if (wanted.vectors or wanted.metadata) and len(points):
            bulky = view.get(points.ids, Columns(vectors=wanted.vectors, metadata=wanted.metadata))[1]
            points = replace(points, vectors=bulky.vectors, gaps=bulky.gaps, metadata=bulky.metadata)
        offsets = offsets_of(np.array([count for part in parts for count in part.counts], np.int64))
        distances = np.concatenate([part.distances for part in parts])
        return Found(offsets, distances, points, all(part.exact for part in parts))
