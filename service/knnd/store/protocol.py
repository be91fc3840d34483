"""The in-memory side of an index, as its durable side and its readers see it.

`MemoryStore` implements this in one process, and `ShardedStore` implements it over several of those.
"""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from knnd.model.arrays import Array, Floats, Ints, Mask
from knnd.model.settings import Settings
from knnd.resources.memory_budget import MemoryBudget
from knnd.search.batch import offsets_of
from knnd.search.protocol import Choice, Neighbors, SearchParams
from knnd.search.space import Space
from knnd.store.filters.conditions import Filter
from knnd.store.memo import Value
from knnd.store.points import STORED, Columns, Id, Ids, Points
from knnd.store.receipts import NO_RECEIPTS, Receipt, Receipts
from knnd.store.roster import Ranking

IdKind = Literal["integer", "string"]
SavedStructures = list[dict[str, Array]]


@dataclass(frozen=True)
class State:
    """Everything about an index except its points."""

    settings: Settings
    sequence: int = 0  # Of the last change.
    id_kind: IdKind | None = None  # Fixed by the first write.
    next_id: int = 0
    column_types: Mapping[str, str] = field(default_factory=dict)  # How imports have read each column.
    next_age: int = 0  # 0 unless the store numbers its points itself, to order ties. Snapshots then hold the ages.
    next_expiry: float = math.inf  # No point expires before this time.
    receipts: Receipts = NO_RECEIPTS

    def following(self) -> "State":
        """The state after a change that alters only points."""
        return replace(self, sequence=self.sequence + 1)


@dataclass(frozen=True)
class Change:
    """One atomic write, fully resolved: applying it cannot fail or choose. The steps run in field order."""

    state: State  # Afterwards.
    clear: bool = False
    deleted: Ids | None = None  # Unknown ids are ignored.
    written: Points | None = None  # Whole points with distinct ids; each replaces any point of its id.
    receipts: tuple[Receipt, ...] = ()  # What the state's receipts have gained.


class Snapshot(NamedTuple):
    """An index at one sequence number, with its points as a stream, oldest first."""

    state: State
    size: int  # The number of points.
    chunks: Iterator[Points]

    def finish(self) -> None:
        """Read to the end of the stream, since some checks can only be made there."""
        deque(self.chunks, maxlen=0)


History = Callable[[], AbstractContextManager[tuple[Snapshot, Iterator[Change]]]]  # See `Journal.replay`.


class Found(NamedTuple):
    """The answer to a batch of queries.

    Query i owns entries offsets[i]:offsets[i + 1] of `distances` and `points`, nearest first.
    """

    offsets: Ints
    distances: Floats
    points: Points
    exact: bool

    def take(self, offsets: Ints, positions: Ints) -> "Found":
        """The entries at these positions, which `offsets` deal out to the queries."""
        return Found(offsets, self.distances.take(positions), self.points.take(positions), self.exact)

    @staticmethod
    def concatenate(parts: Sequence["Found"]) -> "Found":
        """The answer to the queries of at least one part, in order."""
        if len(parts) == 1:
            return parts[0]
        return Found(
            offsets_of(np.concatenate([part.offsets[1:] - part.offsets[:-1] for part in parts])),
            np.concatenate([part.distances for part in parts]),
            Points.concatenate([part.points for part in parts]),
            all(part.exact for part in parts),
        )


class Status(NamedTuple):
    """What a store holds, whether maintenance is under way, and how it searches."""

    memory_bytes: int
    building: bool
    plan: Choice


class View(Protocol):
    """An index at one sequence number. Later writes never show, and no call waits for a writer.

    Every `Points` that a view returns has `ages`, and those columns that were asked for.
    """

    @property
    def state(self) -> State: ...

    @property
    def space(self) -> Space: ...

    def count(self, where: Filter | None = None) -> int: ...

    def search(self, queries: Floats, request: SearchParams, where: Filter | None, columns: Columns) -> Found:
        """Find the neighbours of each query. `queries` have passed `space.checked`."""

    def count_within(self, queries: Floats, radius: float | Floats, where: Filter | None) -> Ints:
        """How many matching points lie within each query's radius. `queries` have passed `space.checked`."""

    def later_neighbors(
        self, ranking: Ranking, firsts: range, radius: float, where: Filter | None, most: int
    ) -> Neighbors:
        """For each point whose rank is in `firsts`, those of higher rank within the radius, by distance and then rank.

        The answer has ranks in place of rows. It may be refused if the points have more than `most` neighbours in all.
        """

    def remembered(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """What `make` works out from this view's points. It is kept until they change, or memory runs short."""

    def remembers(self, key: Hashable) -> bool:
        """Whether `remembered` has that value at hand."""

    def query_seconds(self, where: Filter | None, columns: Columns, request: SearchParams | None = None) -> float:
        """Roughly what one query for 10 neighbours costs; infinite if it may have to compile or wait.

        With `request`, it counts the exact scan that a graph is about to make for such a request.
        """

    def get(self, ids: Ids, columns: Columns = STORED, where: Filter | None = None) -> tuple[Mask, Points]:
        """Which of `ids` exist and match, and those points in the order given."""

    def page(self, after: Id | None, limit: int, columns: Columns = STORED, where: Filter | None = None) -> Points:
        """The first `limit` matching points in id order whose id comes after `after`."""

    def chunks(self, columns: Columns = STORED, where: Filter | None = None) -> Iterator[Points]:
        """Every matching point, oldest first, a few megabytes at a time."""

    def expired(self, time: float) -> tuple[Ids, float]:
        """The points that have expired by that time, and when the next of the others will."""

    def without_expired(self, time: float) -> "View":
        """The same index for readers, as if those points had been deleted."""

    def rescaled(self, divisors: list[float] | None) -> "View":
        """The same points under other divisors, searched exactly. The index itself does not change."""

    def tree(self, depth: int) -> dict[str, Any]:
        """The top of the largest segment's tree."""

    def saved_structures(self) -> SavedStructures:
        """The search structures, numbered for a store that is reloaded from `chunks()`."""


class Store(Protocol):
    """The points of one index, and the structures that search them.

    `load`, `replay`, `apply` and `start` are called by one thread at a time.
    """

    @property
    def view(self) -> View: ...

    def attach(self, budget: MemoryBudget, history: History) -> None:
        """Give a new store the budget for this process's memory, and a way to read any points that it loses."""

    def load(self, chunks: Iterator[Points], count: int, structures: SavedStructures) -> None:
        """Fill a new store with `count` points. Structures that do not fit are ignored."""

    def replay(self, changes: Iterator[Change]) -> None:
        """Apply logged changes before `start`. Nobody reads meanwhile, so they may be applied in bulk."""

    def admitting(self, count: int, text_bytes: int) -> AbstractContextManager[None]:
        """Hold memory for a write of `count` points. Unless there are none, this may wait or refuse. Thread-safe."""

    def apply(self, change: Change) -> None:
        """Publish the change as the next view."""

    def start(self, at_rest: bool = False) -> None:
        """Compile what searches need and begin background maintenance. Call after loading and replay.

        With `at_rest`, maintenance may wait for the next write.
        """

    def status(self) -> Status: ...

    def close(self) -> None: ...
