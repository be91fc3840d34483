"""Opening the database with the journal and the store that the options name."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

from knnd.engine.database import Database
from knnd.errors import UnavailableError
from knnd.server import process_memory
from knnd.server.config import AppConfig
from knnd.store.memory.store import MemoryStore
from knnd.store.protocol import State, Store

log = logging.getLogger(__name__)


@contextmanager
def open_database(config: AppConfig) -> Iterator[Database]:
    """The database, with no index loaded yet."""
    limit = config.memory_limit or process_memory.default_limit()
    with ExitStack() as stack:
        new_store: Callable[[State], Store] = MemoryStore
        if config.cluster is not None:
            _require_extra("--cluster", "ray", "cluster")
            from knnd.store.sharded.ray_hosts import connected  # Only here, since importing Ray takes time and memory.

            new_store = stack.enter_context(connected(config.cluster, config.shard_wait)).new_store
        shared = None
        if config.database is not None:
            _require_extra("--database", "psycopg", "postgres")
            from knnd.storage.postgres.catalog import PostgresCatalog

            if any(config.data_dir.glob("indexes/*")):
                problem = "the indexes in %s are not served with --database; move them by backup and restore"
                log.warning(problem, config.data_dir)
            shared = PostgresCatalog(config.database.get_secret_value())
        has_cluster = config.cluster is not None
        yield stack.enter_context(Database(config.data_dir, limit, new_store, has_cluster=has_cluster, shared=shared))


def _require_extra(option: str, module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise UnavailableError(f"{option} needs {module.title()}: install knnd with its {extra} extra, knnd[{extra}]")
