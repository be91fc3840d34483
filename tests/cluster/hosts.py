"""Hosts in this process, which a test can kill, freeze and watch. Everything but Ray itself runs on them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from knnd.store.sharded.cluster import Cluster
from knnd.store.sharded.messages import Node, ShardLostError
from knnd.store.sharded.worker import Worker
from tests.index.catalogs import opened


class ThreadHost:
    def __init__(self, node, deliveries):
        self.node, self.deliveries = node, deliveries
        self.worker = Worker(node)
        self.sent = []
        self.dies_at = None  # The pool whose next call kills it for good.
        self.is_stopped = False
        self.thawed = threading.Event()
        self.thawed.set()
        self._threads = ThreadPoolExecutor(32)

    def send(self, pool, message):
        self.sent.append((pool, len(message)))
        if pool == self.dies_at:
            self.dies_at = self.worker = None
        return self._threads.submit(self._handle, message).result

    def replace(self):
        self.worker = Worker(self.node)

    def stop(self):
        self.is_stopped = True

    def _handle(self, message):
        self.thawed.wait()
        if (worker := self.worker) is None:
            raise ShardLostError("it is dead")
        return [worker.handle(message) for _ in range(self.deliveries)][-1]


class Hosts(list):
    """Every host that was made, in order. `deliveries` is how often each call arrives."""

    def __init__(self, memory_limit=1 << 40, deliveries=1):
        self._node, self._deliveries = Node("node", "192.0.2.1", memory_limit), deliveries

    def new(self, count):
        self.extend(ThreadHost(self._node, self._deliveries) for _ in range(count))
        return self[-count:]


@contextmanager
def sharded(path, hosts, patience=60, **options):
    with closing(Cluster(hosts.new, patience, patience)) as cluster:
        try:
            with opened(path, new_store=cluster.new_store, has_cluster=True, **options) as catalog:
                yield catalog
        finally:
            for host in hosts:
                host.thawed.set()
