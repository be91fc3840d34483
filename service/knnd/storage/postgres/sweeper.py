"""Removing what nobody needs: ended journals, abandoned files, and each old snapshot with the log that follows it.

Every server sweeps. A file is emptied first, and its row goes once the space can be used again. Until then the journal
takes no further snapshot, which is what bounds the tables.
"""

import time

from knnd.storage.postgres.link import Link

QUICK_SECONDS = 0.05

_SLOW_SECONDS = 0.5
_ALERT_SECONDS = 3.0  # For this long after a removal, another is likely.
_HORIZON_PAUSES = (0.002, 0.005, 0.01, 0.03, 0.1, 0.3)
_HASTE_BYTES = 4 << 20  # Readers of a log this long have told their positions, so it waits for nobody else.
_READERS = "SELECT FROM knnd_readers WHERE journal = j.id AND until > now()"
_EMPTY = f"""
WITH journals AS (
    DELETE FROM knnd_journals WHERE id IN (
        SELECT id FROM knnd_journals j WHERE name IS NULL AND kept_until < now() AND NOT EXISTS ({_READERS})
        FOR UPDATE SKIP LOCKED
    ) RETURNING 1
), files AS (
    UPDATE knnd_files SET parts = NULL, kept_until = now() + interval '5 seconds' WHERE id IN (
        SELECT f.id FROM knnd_files f JOIN knnd_journals j ON j.id = f.journal
        WHERE f.kept_until < 'infinity' AND name IS NOT NULL AND (
            f.kept_until < now()
            OR superseded_at IS NOT NULL AND parts IS NOT NULL AND logged_bytes - trimmed_bytes > {_HASTE_BYTES}
        ) AND NOT EXISTS ({_READERS} AND sequence < superseded_at)
        FOR NO KEY UPDATE OF f SKIP LOCKED
    ) RETURNING id, journal, superseded_at
), parts AS (
    DELETE FROM knnd_parts WHERE file = ANY(ARRAY(SELECT id FROM files))
), trimmed AS (
    DELETE FROM knnd_log l WHERE journal = ANY(ARRAY(SELECT journal FROM files))
    AND sequence <= (SELECT max(superseded_at) FROM files WHERE journal = l.journal) RETURNING file
), large_changes AS (
    DELETE FROM knnd_files WHERE id = ANY(ARRAY(SELECT file FROM trimmed WHERE file IS NOT NULL))
), readers AS (
    DELETE FROM knnd_readers WHERE (journal, server) IN (
        SELECT journal, server FROM knnd_readers WHERE until < now() FOR UPDATE SKIP LOCKED
    )
), tokens AS (
    DELETE FROM knnd_catalog_changes WHERE made_at < now() - interval '1 hour'
)
SELECT ARRAY(SELECT id FROM files),
    EXISTS (SELECT FROM journals) OR EXISTS (SELECT FROM files WHERE superseded_at IS NULL)
"""
_NEXT_TRANSACTION = "SELECT pg_snapshot_xmax(pg_current_snapshot())::xid::text"
_HAS_OLDER = """
SELECT EXISTS (
    SELECT FROM pg_stat_activity WHERE backend_type IS DISTINCT FROM 'autovacuum worker'
    AND greatest(age(backend_xid), CASE WHEN datname = current_database() THEN age(backend_xmin) END)
        > age(%(transaction)s::text::xid)
)
"""
# Autovacuum comes once a minute at best, by when endless writes would have filled the tables many times over.
_VACUUM = "VACUUM (TRUNCATE {}) knnd_parts, knnd_log, knnd_files"
_FORGET = """
WITH files AS (DELETE FROM knnd_files WHERE id = ANY(%(files)s::bigint[]) RETURNING journal, superseded_bytes)
UPDATE knnd_journals SET trimmed_bytes = greatest(trimmed_bytes, freed), changed_at = now()
FROM (SELECT journal, max(superseded_bytes) AS freed FROM files GROUP BY journal) f WHERE id = journal
"""


class Sweeper:
    """Call `sweep_if_due` every `QUICK_SECONDS`, from one thread."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._due = self._alert_until = 0.0

    def sweep_if_due(self) -> None:
        if self._alert_until < (now := time.monotonic()) < self._due:
            return
        self._due = now + _SLOW_SECONDS
        [(files, is_for_good)] = self._link.run(_EMPTY)
        if files or is_for_good:
            self._wait_for_older_transactions()
            self._link.run(_VACUUM.format(is_for_good))  # The space of an old snapshot is kept for the next.
            self._link.run(_FORGET, {"files": files})
            self._alert_until = time.monotonic() + _ALERT_SECONDS

    def _wait_for_older_transactions(self) -> None:
        """A vacuum leaves every row that one of them may see. This waits only a moment."""
        horizon = {"transaction": self._link.run(_NEXT_TRANSACTION)[0][0]}
        for pause in _HORIZON_PAUSES:
            if not self._link.run(_HAS_OLDER, horizon)[0][0]:
                break
            time.sleep(pause)
