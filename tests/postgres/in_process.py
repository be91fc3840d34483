"""Engines in this process that share a database."""

from contextlib import ExitStack, contextmanager

from tests.index.catalogs import opened


@contextmanager
def databases(url, count, **options):
    from knnd.storage.postgres.catalog import PostgresCatalog

    with ExitStack() as stack:
        yield [stack.enter_context(opened(None, shared=PostgresCatalog(url), **options)) for _ in range(count)]


def current(database):
    """The index `points`, with every acknowledged write."""
    database.follower.wait_until_current("points")
    return database.get("points")
