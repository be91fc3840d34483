"""Dealing points and changes out to shards, a few megabytes at a time, and giving each point its age.

Ages order ties across shards. They count up in the order of writing, and snapshots hold them, so loading
one shard again from snapshot and log gives its points the very ages that they had.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from knnd.model.arrays import Ints
from knnd.store.points import Ids, Points
from knnd.store.protocol import Change, State
from knnd.store.receipts import NO_RECEIPTS
from knnd.store.sharded.link import Link
from knnd.store.sharded.messages import PointsPiece, Report, ShardChange, ViewId
from knnd.store.sharded.placement import positions_by_shard
from knnd.store.sharded.shard import Shard
from knnd.store.sharded.worker import RemoteCall, Worker, call

Deliver = Callable[[Mapping[Link, RemoteCall[Report]]], None]

_BATCH_BYTES = 16 << 20
_PART_BYTES = 4 << 10  # What a message weighs by itself.
_generations = itertools.count(1)


class ShardLoader:
    """Splits points and changes by shard, and sends them in batches. `links` may be only some of the shards."""

    def __init__(self, links: Sequence[Link], state: State, deliver: Deliver, held: Callable[[], Collection[ViewId]]):
        self.state = state
        self.changed_at = {link.number: state.sequence for link in links}
        self._links = {link.number: link for link in links}
        self._deliver, self._held = deliver, held
        self._outboxes: dict[int, list[PointsPiece | ShardChange]] = defaultdict(list)
        self._waiting_bytes = 0

    def load(self, chunks: Iterator[Points], count: int) -> None:
        """Begin each shard afresh with its share of `count` points."""
        links = self._links.values()
        for link in links:
            link.generation = next(_generations)
        state = replace(self.state, receipts=NO_RECEIPTS)  # Shards have no use for them.
        self._deliver({link: call(Worker.open, link.generation, link.number, state) for link in links})
        expected = count // self.state.settings.shards
        for chunk in chunks:
            points = chunk if len(chunk.ages) else self._aged(chunk)
            shares = self._shares(points.ids).items()
            self._change({number: (Shard.load, points.take(positions), expected) for number, positions in shares})
        self._change(dict.fromkeys(self._links, (Shard.finish_loading,)))

    def add(self, change: Change) -> None:
        """Queue a change. It takes effect in a shard at the next `flush`, or sooner."""
        sequence, before = change.state.sequence, self.state
        self.state = replace(change.state, next_age=before.next_age)
        pieces = self._add_pieces(sequence, self._aged(change.written)) if change.written else {}
        deleted: dict[int, Ids] = {}
        if change.deleted is not None:
            deleted = {number: change.deleted.take(share) for number, share in self._shares(change.deleted).items()}
        settings = None if change.state.settings is before.settings else change.state.settings
        for number in self._links if change.clear or settings else pieces.keys() | deleted.keys():
            previous, self.changed_at[number] = self.changed_at[number], sequence
            part = ShardChange(sequence, previous, pieces.get(number, 0), deleted.get(number), change.clear, settings)
            self._post(number, part, 0 if part.deleted is None else part.deleted.nbytes)

    def flush(self) -> None:
        outboxes, self._outboxes, self._waiting_bytes = self._outboxes, defaultdict(list), 0
        held = self._held()
        self._change({number: (Shard.apply, parts, held) for number, parts in outboxes.items()})

    def start(self) -> None:
        self.flush()
        self._change(dict.fromkeys(self._links, (Shard.start,)))

    def _aged(self, points: Points) -> Points:
        first = self.state.next_age
        self.state = replace(self.state, next_age=first + len(points.ids))
        return replace(points, ages=np.arange(first, self.state.next_age))

    def _shares(self, ids: Ids) -> dict[int, Ints]:
        shares = positions_by_shard(ids, self.state.settings.shards)
        return {number: positions for number, positions in shares.items() if number in self._links}

    def _add_pieces(self, sequence: int, points: Points) -> dict[int, int]:
        """Queue a change's points, and return how many pieces each shard gets."""
        rounds = math.ceil(points.nbytes / _BATCH_BYTES)
        shares = {
            number: np.array_split(positions, min(rounds, len(positions))) if rounds > 1 else [positions]
            for number, positions in self._shares(points.ids).items()
        }
        for turn in range(rounds):
            for number, share in shares.items():
                if turn < len(share):
                    piece = PointsPiece(sequence, turn, points.take(share[turn]))
                    self._post(number, piece, piece.points.nbytes)
        return {number: len(share) for number, share in shares.items()}

    def _post(self, number: int, part: PointsPiece | ShardChange, size: int) -> None:
        if self._waiting_bytes > _BATCH_BYTES:
            self.flush()
        self._outboxes[number].append(part)
        self._waiting_bytes += size + _PART_BYTES

    def _change(self, work: Mapping[int, tuple[Any, ...]]) -> None:
        """Call a method of each of these shards. `work` holds the method and its arguments."""
        links = self._links
        self._deliver({links[number]: call(Worker.change, links[number].generation, *work[number]) for number in work})
