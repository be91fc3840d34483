"""What a server holds in the database. It is all on lease, and lapses if the server vanishes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from knnd.storage.postgres.connection import Values
from knnd.storage.postgres.link import Link, new_token

LEASE_END = "now() + interval '2 seconds'"
UNSYNCED = "set_config('synchronous_commit', 'off', true)"  # A lease only saves work, so it need not wait for the disk.
RENEWAL_SECONDS = 0.1

_NEEDS_ALL, _NEEDS_NOTHING = -1, (1 << 63) - 1
_REPORT = f"""
WITH reported AS (
    INSERT INTO knnd_readers
    SELECT unnest(%(journals)s::bigint[]), %(server)s, unnest(%(sequences)s::bigint[]), {LEASE_END}
    ON CONFLICT (journal, server) DO UPDATE SET sequence = excluded.sequence, until = excluded.until
)
SELECT {UNSYNCED}
"""


class Leases:
    """One server's leases. They take effect at the next `renew`, so a short block mostly costs no statement."""

    def __init__(self, link: Link) -> None:
        self._link, self._server = link, new_token()
        self._statements: dict[object, tuple[str, Values]] = {}
        self._holds: dict[object, int] = {}
        self._positions: dict[int, int] = {}
        self._reported_holds: set[int] = set()
        self._renewing = threading.Lock()

    @contextmanager
    def renewing(self, statement: str, values: Values) -> Iterator[None]:
        """Repeat a statement every moment while the block lasts."""
        self._statements[lease := object()] = statement, values
        try:
            yield
        finally:
            del self._statements[lease]

    @contextmanager
    def holding(self, journal: int) -> Iterator[None]:
        """Keep the journal's log and snapshots from the sweepers while the block lasts."""
        self._holds[lease := object()] = journal
        try:
            yield
        finally:
            del self._holds[lease]

    def note_position(self, journal: int, sequence: int) -> None:
        """Keep the changes after `sequence` for the length of one lease."""
        self._positions[journal] = sequence

    def renew(self) -> None:
        with self._renewing:
            held = set(self._holds.copy().values())
            needs = dict.fromkeys(self._reported_holds, _NEEDS_NOTHING)
            needs |= {journal: self._positions.pop(journal) for journal in list(self._positions)}
            needs |= dict.fromkeys(held, _NEEDS_ALL)
            self._reported_holds = held
            if needs:
                self._link.run(_REPORT, {"server": self._server, "journals": [*needs], "sequences": [*needs.values()]})
            for statement, values in self._statements.copy().values():
                self._link.run(statement, values)
