"""Work in the background: ending calls that hang, renewing leases, and removing what nobody needs.

Whatever a server holds in the database is a lease, which lapses if the server vanishes. Every server sweeps.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from knnd.errors import KnndError
from knnd.storage.postgres.address import Address
from knnd.storage.postgres.link import Link, Values

logger = logging.getLogger(__name__)

GRACE = "interval '2 seconds'"  # For other servers to finish with a log or a snapshot, or to take a lease on it.

_TICK_SECONDS = 0.25
_SWEEP_SECONDS = 0.5
_SWEEP_PATIENCE = 600.0
_SWEEP = """
WITH journals AS (
    DELETE FROM knnd_journals WHERE id IN (
        SELECT id FROM knnd_journals WHERE name IS NULL AND held_until < now() FOR UPDATE SKIP LOCKED
    ) RETURNING 1
), files AS (
    DELETE FROM knnd_files WHERE id IN (
        SELECT f.id FROM knnd_files f JOIN knnd_journals j ON j.id = f.journal
        WHERE kept_until < now() AND held_until < now() AND name IS NOT NULL FOR UPDATE OF f SKIP LOCKED
    ) RETURNING journal, superseded_at
), trimmed AS (
    DELETE FROM knnd_log l USING files f WHERE l.journal = f.journal AND sequence <= superseded_at RETURNING file
), large_changes AS (
    DELETE FROM knnd_files WHERE id IN (SELECT file FROM trimmed)
), tokens AS (
    DELETE FROM knnd_catalog_changes WHERE made_at < now() - interval '1 hour'
)
SELECT EXISTS (SELECT FROM journals) OR EXISTS (SELECT FROM files)
"""
# Autovacuum comes once a minute at best, by when endless writes would have filled the tables many times over.
_VACUUM = "VACUUM (SKIP_LOCKED, TRUNCATE false) knnd_parts, knnd_log"


class Upkeep:
    """The threads behind one server's links."""

    def __init__(self, address: Address, link: Link, *others: Link) -> None:
        self._link, self._sweeping = link, Link(address, 1, _SWEEP_PATIENCE)
        self._links = [link, self._sweeping, *others]
        self._leases: dict[object, tuple[str, Values]] = {}
        self._seen_leases: set[object] = set()
        self._closed = threading.Event()
        self._repeat(self._cut_overdue, _TICK_SECONDS)

    def start(self) -> None:
        """Call once the tables are known to be of this release."""
        self._repeat(self._renew, _TICK_SECONDS)
        self._repeat(self._sweep, _SWEEP_SECONDS)

    @contextmanager
    def renewing(self, statement: str, values: Values) -> Iterator[None]:
        """Repeat a statement every moment while the block lasts. A short block costs none."""
        self._leases[lease := object()] = statement, values
        try:
            yield
        finally:
            del self._leases[lease]

    def cut_everything(self) -> None:
        """End the calls under way, since the database is known to be away."""
        for link in self._links:
            link.cut_overdue(everything=True)

    def close(self) -> None:
        self._closed.set()
        for link in self._links:
            link.close()

    def _repeat(self, work: Callable[[], None], seconds: float) -> None:
        def run() -> None:
            while not self._closed.wait(seconds):
                try:
                    with suppress(KnndError):  # The links and the surveys log what is wrong.
                        work()
                except Exception:
                    logger.exception("the upkeep of the database failed")

        threading.Thread(target=run, name="database-upkeep", daemon=True).start()

    def _cut_overdue(self) -> None:
        for link in self._links:
            link.cut_overdue()

    def _renew(self) -> None:
        leases = self._leases.copy()
        lasting, self._seen_leases = leases.keys() & self._seen_leases, set(leases)
        for lease in lasting:
            self._link.run(*leases[lease])

    def _sweep(self) -> None:
        if self._sweeping.run(_SWEEP)[0][0]:
            self._sweeping.run(_VACUUM)
