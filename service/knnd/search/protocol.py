"""What the index asks of a search structure.

An index keeps its points in one append-only table, so a row number is also an age: lower is older. A structure covers
some of those rows and holds no reference to the table. The rows that it covers never change, and any number of threads
may search it at once.

Two structures do change how they search, as they are used. `LinearScan` builds a faster structure once its scans have
cost as much. `Hnsw` sets its beam by checking some of its queries, which can change its approximate answers. Each
publishes a finished result by assignment, so no search sees half of one.
"""

import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from knnd.kernels.distance.metrics import Metric
from knnd.kernels.topk.collectors import Collector
from knnd.kernels.topk.collectors import VisibleRows as VisibleRows
from knnd.model.arrays import Array, Floats, Ints, Mask
from knnd.model.settings import Algorithm, Settings, Split

UNTRIED = "The settings or a rule of thumb chose this, until the points have been tried."


class Tuning(NamedTuple):
    """The settings that shape a structure."""

    algorithm: Algorithm = "auto"
    recall: float = 1.0
    leaf_size: int | None = None
    split: Split = "variance"
    m: int | None = None
    ef_construction: int | None = None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(*(getattr(settings, name) for name in cls._fields))


@dataclass(frozen=True)
class Choice:
    """The algorithm that a structure uses, and why, in words for the user."""

    algorithm: Algorithm
    reason: str
    measured_recall: float | None = None
    checked_queries: int | None = None  # Only a graph has them.

    def described(self) -> dict[str, Any]:
        plan = asdict(self)
        if self.checked_queries is None:
            del plan["checked_queries"]
        return plan

    @classmethod
    def of_shards(cls, plans: "Sequence[Choice]") -> "Choice":
        """The first shard's plan, with the recall of all. A shard without a graph misses nothing."""
        if not (checked := [plan.checked_queries for plan in plans if plan.checked_queries is not None]):
            return plans[0]
        recall = fmean(1.0 if plan.measured_recall is None else plan.measured_recall for plan in plans)
        return replace(plans[0], measured_recall=recall, checked_queries=sum(checked))


class SearchParams(NamedTuple):
    """What a search asks for. At least one of `k` and `radius` is set."""

    k: int | None = None
    radius: float | Floats | None = None  # An array has one for each query.
    exact: bool = False
    ef: int | None = None
    limit: int = sys.maxsize  # The most neighbours that the answer may hold, of all queries together.
    spare: int = 0  # For each query, the neighbours that the caller will drop. The result limit leaves them out.
    neighbor_bytes: int = 0  # To reserve for each neighbour, where only the search can tell how many there are.
    shards: int = 1  # How many stores' answers are merged, this one's among them.

    def of_queries(self, some: slice | Ints) -> Self:
        """The same request for only some of its queries."""
        return self._replace(radius=self.radius[some]) if isinstance(self.radius, np.ndarray) else self


class Neighbors(NamedTuple):
    """The answers to a batch of queries.

    Query i owns entries offsets[i]:offsets[i + 1], ordered by distance and then by row.
    """

    offsets: Ints
    rows: Ints
    distances: Floats  # float64
    exact: bool


class QueryBatch(NamedTuple):
    """Some queries on their way through the structures, all on one thread."""

    metric: Metric
    rows: VisibleRows
    queries: Floats
    request: SearchParams
    collector: Collector


def none_hidden(vectors: Floats) -> VisibleRows:
    """The table for trials and warm-ups, which take no account of deletions."""
    return VisibleRows(vectors, np.empty(0, np.int64), 0, False)


class Searchable(Protocol):
    """What a batch of queries can go through."""

    query_seconds: float  # Roughly what one query for 10 neighbours costs.

    def search(self, batch: QueryBatch) -> bool:
        """Offer the collector each visible row that can improve an answer. False if some may have been missed."""


class Structure(Searchable, Protocol):
    """Anything that can search some rows of the table: a tree, a scan or a graph."""

    plan: Choice

    @property
    def count(self) -> int:
        """The rows that it covers and has not masked out. Hidden ones count."""

    @property
    def nbytes(self) -> int: ...

    def restricted(self, mask: Mask) -> "Structure":
        """The same structure with only those table rows allowed. The index caches it per filter."""

    def renumbered(self, new_rows: Ints) -> "Structure":
        """The same structure after the table was compacted: row r is now new_rows[r], or gone if that is -1."""

    def arrays(self) -> dict[str, Array]:
        """Everything that `build.restore` needs, as plain arrays, or nothing if it is not to be saved.

        They hold no coordinates or codes of the points that `renumbered` has removed.
        """


class BuildCancelledError(Exception):
    """A long build noticed that its result is no longer wanted."""
