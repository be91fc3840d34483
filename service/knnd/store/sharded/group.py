"""The shards of one index, as its views reach them."""

import itertools
import threading
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from knnd.errors import KnndError
from knnd.store.memo import Memo
from knnd.store.sharded.link import Link, WorkerPool
from knnd.store.sharded.messages import Read, ShardLostError, ViewId
from knnd.store.sharded.read_batching import ReadBatcher
from knnd.store.sharded.worker import RemoteCall, Result, Worker, call

_read_numbers = itertools.count()


class HeldViews:
    """The views that are still in use, and whose points the shards must therefore keep."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._view_ids: WeakKeyDictionary[object, ViewId] = WeakKeyDictionary()

    def add(self, view: object, view_id: ViewId) -> None:
        with self._lock:
            self._view_ids[view] = view_id

    def __call__(self) -> frozenset[ViewId]:
        with self._lock:
            return frozenset(self._view_ids.values())


class ShardGroup:
    """Sends reads to the shards of one index, and gathers their answers."""

    def __init__(self, links: Sequence[Link], memo: Memo) -> None:
        self.links, self.memo = links, memo
        self.held = HeldViews()
        self._batcher = ReadBatcher()

    def read(self, wanted: Mapping[int, Read]) -> list[Any]:
        """Give each of these shards a read of its own, and return their answers."""
        calls = {self.links[number]: call(Worker.read, [read]) for number, read in wanted.items()}
        return [answer for [answer] in _gathered("long", calls)]

    def read_all(self, read: Read) -> Sequence[Any]:
        """Give every shard the same read, and return their answers. If it is cancelled or refused, they all stop."""
        number = next(_read_numbers)
        try:
            return _gathered("long", dict.fromkeys(self.links, call(Worker.read_until_cancelled, read, number)))
        except KnndError:
            for link in self.links:
                if not link.is_down:
                    link.send("status", call(Worker.cancel, number))
            raise

    def read_all_with_others(self, read: Read) -> Sequence[Any]:
        """Like `read_all`, but sharing calls with other threads. For a read that costs less than its call."""
        return self._batcher.answer(read, self._read_together)

    def _read_together(self, reads: Sequence[Read]) -> list[Sequence[Any]]:
        return list(zip(*_gathered("quick", dict.fromkeys(self.links, call(Worker.read, reads))), strict=True))


def _gathered(pool: WorkerPool, calls: Mapping[Link, RemoteCall[Result]]) -> list[Result]:
    """Every shard's result, or a refusal: never some of them. A shard that is lost gets one more chance."""
    results: dict[Link, Result] = {}
    for _ in range(2):
        missing = [link for link in calls if link not in results]
        for link in missing:
            link.wait_until_up()
        for link, result in [(link, link.send(pool, calls[link])) for link in missing]:
            try:
                results[link] = result()
            except ShardLostError as error:
                link.mark_down(error)
        if len(results) == len(calls):
            return [results[link] for link in calls]
    raise next(link for link in calls if link not in results).refusal()
