"""Refusing a write that the shards' machines could not hold."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from knnd.errors import OutOfSpaceError
from knnd.model.settings import Settings
from knnd.resources.memory_budget import bytes_to_write, require_free
from knnd.store.sharded.link import Link
from knnd.store.sharded.messages import Node


class ClusterBudget:
    """The memory limits of a cluster's nodes. Each has one like the coordinator's own, for all the shards on it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._links: set[Link] = set()
        self._under_way: Counter[Node] = Counter()

    def add(self, links: Sequence[Link]) -> None:
        with self._lock:
            self._links.update(links)

    def remove(self, links: Sequence[Link]) -> None:
        with self._lock:
            self._links.difference_update(links)

    @contextmanager
    def reserved(self, links: Sequence[Link], settings: Settings, count: int, text_bytes: int) -> Iterator[None]:
        """Hold memory for a write, as an even share of its points in each shard, or refuse it."""
        total = bytes_to_write(settings, count, text_bytes)
        shards = Counter(link.report.node for link in links if link.report and count)
        wanted = Counter({node: total * number // len(links) for node, number in shards.items()})
        with self._lock:
            for node, size in wanted.items():
                self._require(node, size)
            self._under_way += wanted
        try:
            yield
        finally:
            with self._lock:
                self._under_way -= wanted

    def _require(self, node: Node, size: int) -> None:
        reports = (link.report for link in self._links)
        sizes = [report.status.memory_bytes for report in reports if report and report.node == node]
        try:
            require_free(size, node.memory_limit, sum(sizes) + self._under_way[node], max(sizes, default=0))
        except OutOfSpaceError as error:
            raise OutOfSpaceError(f"on the node {node.address}, {error.detail}", error.code) from None
