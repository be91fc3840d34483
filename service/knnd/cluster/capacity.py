"""Refusing a write that the shards' machines could not hold."""

import math
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from knnd.cluster.link import Link
from knnd.cluster.messages import Node
from knnd.errors import OutOfSpaceError
from knnd.index.memory_budget import MemoryBudget
from knnd.settings import Settings


class Capacity:
    """Each node has a budget like the HTTP process's own, for all the shards on it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._links: set[Link] = set()
        self._budgets: dict[Node, MemoryBudget] = {}

    def add(self, links: Sequence[Link]) -> None:
        with self._lock:
            self._links.update(links)

    def remove(self, links: Sequence[Link]) -> None:
        with self._lock:
            self._links.difference_update(links)

    @contextmanager
    def reserved(self, links: Sequence[Link], settings: Settings, count: int, text_bytes: int) -> Iterator[None]:
        """Room for an even share of the points in each shard."""
        one_shard = settings.model_copy(update={"shards": 1})
        with ExitStack() as stack:
            for node, shards in Counter(link.report.node for link in links if link.report and count).items():
                share = shards / len(links)
                room = self._budget(node).reserved(one_shard, math.ceil(count * share), math.ceil(text_bytes * share))
                try:
                    stack.enter_context(room)
                except OutOfSpaceError as error:
                    raise OutOfSpaceError(f"on the node {node.address}, {error.detail}", error.code) from None
            yield

    def _budget(self, node: Node) -> MemoryBudget:
        with self._lock:
            if node not in self._budgets:
                self._budgets[node] = MemoryBudget(node.memory_limit, lambda: self._sizes_on(node))
            return self._budgets[node]

    def _sizes_on(self, node: Node) -> list[int]:
        with self._lock:
            reports = [link.report for link in self._links]
        return [report.status.memory_bytes for report in reports if report and report.node == node]
