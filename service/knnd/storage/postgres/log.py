"""An index's log in PostgreSQL. The journal's row holds its head, and moving that settles each race.

Each change has a random token, and names the one before it. So a server can tell its own change from another's, and
notices if the database has gone back in time.
"""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from knnd.errors import KnndError
from knnd.storage.format import codec
from knnd.storage.format.container import Section
from knnd.storage.journal import OutdatedError
from knnd.storage.postgres import files
from knnd.storage.postgres.connection import Prepared
from knnd.storage.postgres.files import File
from knnd.storage.postgres.leases import LEASE_END, UNSYNCED, Leases
from knnd.storage.postgres.link import Link, new_token

_LARGEST_ROW = 4 << 20
_LONGEST_PAUSE = 0.01
_IS_FREE = "(turn IS NULL OR turn = %(turn)s OR turn_until < now())"
_LEASE = f"turn_until = {LEASE_END}"
_APPEND = Prepared(
    "append",
    f"""
WITH moved AS (
    UPDATE knnd_journals
    SET head = %(sequence)s, token = %(token)s, logged_bytes = logged_bytes + %(size)s, changed_at = now(), turn = NULL
    WHERE id = %(journal)s AND token = %(previous)s AND NOT has_ended AND {_IS_FREE} RETURNING logged_bytes
), kept AS (
    UPDATE knnd_files SET kept_until = 'infinity'
    WHERE id = %(file)s AND parts = %(parts)s AND EXISTS (SELECT FROM moved) RETURNING 1
), logged AS (
    INSERT INTO knnd_log
    SELECT %(journal)s, %(sequence)s, %(previous)s, %(token)s, logged_bytes, %(size)s, %(file)s, %(record)b FROM moved
)
SELECT knnd_require(EXISTS (SELECT FROM moved) AND (%(file)s IS NULL OR EXISTS (SELECT FROM kept)))
""",
)
# While the number is free, the first sending could still take it. So the lookup is only sure once another has.
_LOOKUP = """
SELECT coalesce(
    (SELECT token = %(token)s FROM knnd_log WHERE journal = %(journal)s AND sequence = %(sequence)s),
    (SELECT false FROM knnd_journals WHERE id = %(journal)s AND has_ended AND head < %(sequence)s)
)
"""
_READ = """
SELECT head, j.token, sequence, previous, l.token, l.logged_bytes, size, file, record
FROM knnd_journals j LEFT JOIN knnd_log l ON journal = %(journal)s
    AND sequence > %(after)s AND sequence <= %(after)s::bigint + 1024
    AND l.logged_bytes <= 8000000 + (
        SELECT logged_bytes FROM knnd_log WHERE journal = %(journal)s AND sequence = %(after)s::bigint + 1
    )
WHERE id = %(journal)s AND NOT has_ended ORDER BY sequence
"""
_TAKE_TURN = f"""
WITH taken AS (UPDATE knnd_journals SET turn = %(turn)s, {_LEASE} WHERE id = %(journal)s AND {_IS_FREE} RETURNING 1)
SELECT EXISTS (SELECT FROM taken), {UNSYNCED} FROM knnd_journals WHERE id = %(journal)s AND NOT has_ended
"""
_KEEP_TURN = f"UPDATE knnd_journals SET {_LEASE} WHERE id = %(journal)s AND turn = %(turn)s RETURNING {UNSYNCED}"
_END_TURN = f"UPDATE knnd_journals SET turn = NULL WHERE id = %(journal)s AND turn = %(turn)s RETURNING {UNSYNCED}"


class Position(NamedTuple):
    """A place in a log, just after some change."""

    sequence: int
    token: int | None = None  # None if it is not known, as at a snapshot.
    logged_bytes: int = 0  # By all changes so far, trimmed or not.


class SharedLog:
    """The changes to one index. `position` is how far this server has come. One thread at a time may move it."""

    def __init__(self, link: Link, leases: Leases, journal: int) -> None:
        self._link, self._leases = link, leases
        self._own = {"journal": journal, "turn": new_token()}
        self.position = Position(0)
        self.fetched_ahead: dict[int | None, tuple[Position, bytes]] = {}  # Records, by the token before each.

    def append(self, change: Section) -> None:
        """Make the change durable as the one after `position`."""
        before, token = self.position, new_token()
        pieces = codec.encode_record(before.sequence + 1, change)
        if change.array_bytes > _LARGEST_ROW:
            record, file = None, files.write(self._link, self._own["journal"], pieces)
        else:
            record = b"".join(pieces)
            file = File(None, len(record))
        values = {"sequence": before.sequence + 1, "previous": before.token, "token": token, "record": record}
        values |= {"file": file.id, "size": file.size, "parts": file.parts}
        self._link.commit(_APPEND, self._own | values, _LOOKUP)
        self.position = Position(before.sequence + 1, token, before.logged_bytes + file.size)

    def read_fetched(self) -> tuple[list[Section], Position]:
        """The changes after `position` that a survey has brought along, and the position after them."""
        (fetched, self.fetched_ahead), after = (self.fetched_ahead, {}), self.position
        sections = []
        while after.token in fetched:
            after, record = fetched[after.token]
            sections.append(codec.decode_record(after.sequence, io.BytesIO(record)))
        return sections, after

    def read(self, after: Position) -> tuple[list[Section], Position, int]:
        """The next few megabytes of changes, the position after them, and the head."""
        rows = self._link.run(_READ, self._own | {"after": after.sequence})
        if not rows:
            raise files.superseded()
        head, head_token = rows[0][:2]
        if head == after.sequence and after.token in (None, head_token):
            return [], after._replace(token=head_token), head
        sections = []
        for _, _, sequence, previous, token, logged_bytes, size, file, record in rows:
            if sequence != after.sequence + 1 or after.token not in (None, previous):
                raise files.superseded()
            source = io.BytesIO(record) if file is None else files.read(self._link, File(file, size))
            sections.append(codec.decode_record(sequence, source))
            after = Position(sequence, token, logged_bytes)
        return sections, after, head

    @contextmanager
    def turn(self) -> Iterator[None]:
        pause = 0.0005
        while not self._take_turn():
            time.sleep(pause := min(1.5 * pause, _LONGEST_PAUSE))
        try:
            with self._leases.renewing(_KEEP_TURN, self._own):
                yield
        finally:
            with suppress(KnndError, OutdatedError):
                self._link.run(_END_TURN, self._own)

    def _take_turn(self) -> bool:
        if not (rows := self._link.run(_TAKE_TURN, self._own)):
            raise files.superseded()
        return bool(rows[0][0])
