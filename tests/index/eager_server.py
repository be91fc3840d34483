"""The real server, with thresholds so small that it is always merging or taking a snapshot."""

import os
from functools import partial

from knnd.api import server
from knnd.api.config import ServerConfig
from knnd.index.catalog import Catalog
from knnd.index.memory_store import MemoryStore
from knnd.index.schedule import Schedule
from knnd.index.snapshot_policy import SnapshotPolicy


def serve_eagerly(data_dir, port, log_file):
    with log_file.open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    server.MemoryStore = partial(MemoryStore, schedule=Schedule(pause_seconds=0.01, tail_rows=32, cheap_rows=32))
    server.Catalog = partial(Catalog, policy=SnapshotPolicy(0.1, least_log_bytes=0))
    server.serve(ServerConfig(data_dir=data_dir, port=port))
