"""Searches that choose their answer from more neighbours than they return: by groups, or for diversity."""

import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from knnd.model.arrays import Floats
from knnd.resources import cancellation, reservation
from knnd.search.protocol import SearchParams
from knnd.search.rounds import check_total
from knnd.store import reads
from knnd.store.filters.conditions import Filter
from knnd.store.filters.parser import all_of
from knnd.store.points import Columns, Ids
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
        if stop - start >= len(self):
            return self
        positions = np.arange(start, min(stop, len(self)))
        vectors = None if self.vectors is None else self.vectors[positions]
        ids = None if self.ids is None else self.ids.take(positions)
        return replace(self, search=self.search.of_queries(positions), vectors=vectors, ids=ids)

    def nearest(self, k: int | None, also: Filter | None = None) -> Found:
        """Candidates, which do not count against the limit on the answer unless only the radius bounds them."""
        search = self.search._replace(k=k, limit=sys.maxsize) if k else self.search
        where = self.where if also is None else all_of(self.where, also)
        return reads.neighbors(self.view, search, self.columns, where, self.vectors, self.ids)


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
    def columns(self, fields: tuple[str, ...]) -> Columns:
        """What has to be known about each candidate: its id, these fields, and whatever the choice is made by."""

    @abstractmethod
    def choose(self, queries: Queries, depth: int) -> Found:
        """The answers, without vectors."""

    def cost(self, view: View) -> float:
        """Roughly the seconds that choosing takes for one query."""
        return 20e-6 + 0.2e-6 * self.depth(view)

    def find(self, queries: Queries, wanted: Columns) -> Found:
        """The answer to all the queries. They go in rounds, so that few candidates are held at once."""
        view, count, parts, total = queries.view, len(queries), list[Found](), 0
        depth = self.depth(view)
        size = depth * (_NEIGHBOR_BYTES + queries.columns.vectors * 8 * view.space.dimension)
        step = max(1, _ROUND_BYTES // size)
        if count > step and queries.vectors is not None:
            view.space.checked(queries.vectors)  # So that an error counts its row from the first query.
        for start in range(0, max(1, count), step):
            cancellation.check()
            with reservation.temporary():
                reservation.hold(size * min(step, count))
                parts.append(chosen := self.choose(queries.some(start, start + step), depth))
            check_total(total := total + len(chosen.distances), queries.search.limit)
            reservation.hold(len(chosen.distances) * _NEIGHBOR_BYTES)
        found = Found.concatenate(parts)
        if (wanted.vectors or wanted.metadata) and total:
            return found._replace(points=reads.completed(view, found.points, wanted))
        return found
