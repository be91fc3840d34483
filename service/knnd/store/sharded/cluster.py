"""Making stores, and lending hosts to those that have shards."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from knnd.store.memory.store import MemoryStore
from knnd.store.protocol import State, Store
from knnd.store.sharded.budget import ClusterBudget
from knnd.store.sharded.link import POLL_SECONDS, Host, Link
from knnd.store.sharded.messages import ShardLostError
from knnd.store.sharded.store import ShardedStore
from knnd.store.sharded.worker import Worker, call

_SPARE_SECONDS = 30.0


class _Spare(NamedTuple):
    hosts: Sequence[Host]
    until: float


class Cluster:
    """Makes the stores of a server that has a cluster, and owns the hosts of their shards.

    A process takes seconds to start, so the hosts of a dropped index are kept for a while, for the next one.
    """

    def __init__(self, new_hosts: Callable[[int], Sequence[Host]], patience: float, start_seconds: float = 60) -> None:
        self._new_hosts, self._patience, self._start_seconds = new_hosts, patience, start_seconds
        self._budget = ClusterBudget()
        self._released: queue.SimpleQueue[Sequence[Link]] = queue.SimpleQueue()  # Safe to fill from a finalizer.
        self._spares: list[_Spare] = []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._keeper = threading.Thread(target=self._keep_tidy, name="knnd-cluster", daemon=True)
        self._keeper.start()

    def new_store(self, state: State) -> Store:
        """A store with the state's number of shards. A single shard stays in this process, where it is fastest."""
        return self.sharded_store(state) if state.settings.shards > 1 else MemoryStore(state)

    def sharded_store(self, state: State) -> ShardedStore:
        hosts = self._spare_hosts(state.settings.shards) or self._new_hosts(state.settings.shards)
        name = state.settings.name
        links = [Link(host, number, name, state.sequence, self._patience) for number, host in enumerate(hosts)]
        self._wait_for_start(links)
        self._budget.add(links)
        return ShardedStore(state, links, self._budget, lambda: self._released.put(links))

    def close(self) -> None:
        self._closed.set()
        self._keeper.join()

    def _wait_for_start(self, links: Sequence[Link]) -> None:
        deadline = time.monotonic() + self._start_seconds
        for link in links:
            while not link.answers_ping(POLL_SECONDS):
                if time.monotonic() > deadline:
                    link.mark_down(ShardLostError(link.ping_failure or "no node has started its process"))
                    break
                time.sleep(0.01)

    def _spare_hosts(self, count: int) -> Sequence[Host]:
        """Reuse the hosts of a dropped index: all of them or none, since they were spread over the nodes as a set."""
        with self._lock:
            self._take_back()
            for spare in reversed(self._spares):
                if len(spare.hosts) == count:
                    self._spares.remove(spare)
                    return spare.hosts
        return ()

    def _take_back(self) -> None:
        while not self._released.empty():
            links = self._released.get()
            self._budget.remove(links)
            is_sound = not any(link.is_down for link in links)
            for link in links if is_sound else ():
                link.send("write", call(Worker.close, link.generation))
            self._spares.append(_Spare([link.host for link in links], time.monotonic() + is_sound * _SPARE_SECONDS))
        for spare in [spare for spare in self._spares if spare.until <= time.monotonic()]:
            self._spares.remove(spare)
            for host in spare.hosts:
                host.stop()

    def _keep_tidy(self) -> None:
        while not self._closed.wait(POLL_SECONDS):
            with self._lock:
                self._take_back()
