"""What a write did, in a form that is small enough to remember and holds no value of a point."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from knnd.engine.writes import Written
from knnd.model.arrays import Mask
from knnd.store.columns.hash_index import previous_duplicates
from knnd.store.points import Ids, concatenate_ids
from knnd.store.protocol import Change


class Tally(NamedTuple):
    """What a change did. With the request at hand, that is enough to answer it."""

    written: int = 0
    deleted: int = 0
    last_id: int = 0  # Of those that were generated.
    details: bytes = b""  # A bit for each id that a write skipped, if it skipped only some; or an import's report.

    @classmethod
    def of(cls, change: Change | None, named: Ids | None) -> Self:
        """`named` holds the ids that the request meant to write."""
        if change is None:
            return cls()
        deleted = 0 if change.deleted is None else len(change.deleted)
        if not change.written:
            return cls(0, deleted)
        ids, skipped = change.written.ids, b""
        if named is not None and len(ids) < len(named):
            skipped = np.packbits(previous_duplicates(concatenate_ids([ids, named]))[len(ids) :] < 0).tobytes()
        return cls(len(ids), deleted, change.state.next_id - 1 if named is None else 0, skipped)

    def were_skipped(self, count: int) -> Mask:
        if not self.details:
            return np.full(count, not self.written)
        return np.unpackbits(np.frombuffer(self.details, np.uint8), count=count).view(np.bool_)


class Done(NamedTuple):
    """A write that is durable."""

    tally: Tally
    size: Callable[[], int]  # Of the index afterwards. It may have to ask shards, so only those who need it do.
    change: Change | None = None  # None too for a repeat.

    def written(self, named: Ids | None, count: int) -> Written:
        """The answer to a write of `count` points with those ids, if it gave any."""
        tally = self.tally
        if named is None:
            return Written(np.arange(1 - min(count, tally.written), 1) + tally.last_id, self.size(), tally.deleted)
        if tally.written == count:
            return Written(named, self.size(), tally.deleted)
        skipped = tally.were_skipped(count)
        return Written(
            named.take(np.flatnonzero(~skipped)), self.size(), tally.deleted, named.take(np.flatnonzero(skipped))
        )
