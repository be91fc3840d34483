"""The real server, with thresholds so small that it is always merging or taking a snapshot."""

import os
from functools import partial

from knnd.engine.database import Database
from knnd.engine.snapshots.policy import SnapshotPolicy
from knnd.server import run, service
from knnd.server.config import ServerConfig
from knnd.store.memory.schedule import Schedule
from knnd.store.memory.store import MemoryStore


def serve_eagerly(data_dir, port, log_file):
    with log_file.open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    service.MemoryStore = partial(MemoryStore, schedule=Schedule(pause_seconds=0.01, tail_rows=32, cheap_rows=32))
    service.Database = partial(Database, policy=SnapshotPolicy(0.1, least_log_bytes=0))
    run.serve(ServerConfig(data_dir=data_dir, port=port))
