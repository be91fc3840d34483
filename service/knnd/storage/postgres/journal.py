"""What one index keeps in PostgreSQL: a snapshot, the log of changes since, and a cache of search structures."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

from knnd.errors import UnavailableError
from knnd.resources import cancellation
from knnd.storage import structures
from knnd.storage.failures import FormatError
from knnd.storage.format import codec, snapshots
from knnd.storage.format.container import Section
from knnd.storage.journal import JournalSize, OutdatedError
from knnd.storage.postgres import files
from knnd.storage.postgres.files import File
from knnd.storage.postgres.leases import LEASE_END, UNSYNCED, Leases
from knnd.storage.postgres.link import Link, new_token
from knnd.storage.postgres.log import Position, SharedLog
from knnd.storage.shared import EndedError
from knnd.store.protocol import Change, SavedStructures, Snapshot, State, View

logger = logging.getLogger(__name__)


class Saved(NamedTuple):
    """A journal's snapshot and the start of its log, as its row describes them."""

    snapshot_sequence: int = -1
    snapshot_logged_bytes: int = 0
    snapshot_bytes: int = 0
    trimmed_bytes: int = 0


# The longest log, as a share of the snapshot. With two snapshots, that keeps the tables near three times the data.
_LOG_SHARE, _LEAST_LOG_BYTES = 0.4, 10 << 20
_SLOWED_BYTES_A_SECOND, _LONGEST_WAIT, _LOOK_AGAIN_SECONDS = 256 << 10, 10.0, 0.02
_LARGE_BYTES = 1 << 20  # Less is read within the lease that a superseded file has by itself.

_CREATE = """
INSERT INTO knnd_journals (id, head, token, kept_until)
VALUES (%(journal)s, %(sequence)s, %(token)s, now() + interval '1 minute') ON CONFLICT DO NOTHING
"""
_SAVING = f"UPDATE knnd_journals SET saving_until = {LEASE_END} WHERE id = %(journal)s"
_BEGIN_SAVING = f"{_SAVING} RETURNING {UNSYNCED}"
_KEEP_SAVING = f"{_SAVING} AND saving_until > '-infinity' RETURNING {UNSYNCED}"
_CLAIM = f"""
{_SAVING} AND saving_until < now() AND snapshot_sequence = %(known)s
AND NOT EXISTS (SELECT FROM knnd_files WHERE journal = %(journal)s AND superseded_at IS NOT NULL) RETURNING {UNSYNCED}
"""
_DESCRIBE = f"""
SELECT head, snapshot, structures, structures_bytes, {", ".join(Saved._fields)}
FROM knnd_journals WHERE id = %(journal)s AND NOT has_ended
"""
# A later snapshot, or new search structures for the present one.
_IS_NEWER = "snapshot_sequence < %(sequence)s OR snapshot = %(snapshot)s AND %(snapshot_parts)s IS NULL"
# If the database has gone back in time, this server's points may be those of a history that it never had.
_IS_OF_THIS_HISTORY = """token = %(token)s OR EXISTS (
    SELECT FROM knnd_log WHERE journal = id AND sequence = %(position)s::bigint + 1 AND previous = %(token)s
)"""
_LOGGED_BYTES = """coalesce(
    (SELECT logged_bytes FROM knnd_log WHERE journal = j.id AND sequence = %(sequence)s), snapshot_logged_bytes
)"""
_KEEP = "UPDATE knnd_files SET kept_until = 'infinity' WHERE id = %({0})s AND parts = %({0}_parts)s"
# The row is locked before it is checked: a statement that had waited for a commit would not see its change in the log.
_SAVE = f"""
UPDATE knnd_journals SET saving_until = '-infinity', changed_at = now() WHERE id = %(journal)s;
SELECT knnd_require(count(*) > 0) FROM knnd_journals
WHERE id = %(journal)s AND ({_IS_NEWER}) AND ({_IS_OF_THIS_HISTORY});
UPDATE knnd_files f SET kept_until = {LEASE_END}, superseded_at = %(sequence)s, superseded_bytes = {_LOGGED_BYTES}
FROM knnd_journals j WHERE j.id = %(journal)s AND f.id IN (nullif(snapshot, %(snapshot)s), structures);
WITH snapshot AS ({_KEEP.format("snapshot")} RETURNING 1), structures AS ({_KEEP.format("structures")} RETURNING 1)
SELECT knnd_require(
    (SELECT count(*) FROM snapshot) + (SELECT count(*) FROM structures)
    = num_nonnulls(%(snapshot_parts)s, %(structures_parts)s)
);
UPDATE knnd_journals j SET
    snapshot = %(snapshot)s, snapshot_bytes = %(snapshot_bytes)s, snapshot_sequence = %(sequence)s,
    structures = %(structures)s, structures_bytes = %(structures_bytes)s, snapshot_logged_bytes = {_LOGGED_BYTES}
WHERE id = %(journal)s
"""


class PostgresJournal:
    """The `SharedJournal` of one index."""

    free_bytes = math.inf

    def __init__(self, link: Link, leases: Leases, identity: int) -> None:
        self._link, self._leases, self.identity = link, leases, identity
        self._own: dict[str, Any] = {"journal": identity}
        self.log = SharedLog(link, leases, identity)
        self.saved = Saved()
        self._described_at = 0.0

    @property
    def size(self) -> JournalSize:
        position, (sequence, logged_bytes, snapshot_bytes, _) = self.log.position, self.saved
        if position.sequence <= sequence:
            return JournalSize(0, 0, snapshot_bytes)
        return JournalSize(position.sequence - sequence, position.logged_bytes - logged_bytes, snapshot_bytes)

    def create(self, view: View) -> None:
        self.log.position = position = Position(view.state.sequence, new_token())
        self._link.run(_CREATE, self._own | position._asdict())
        self.snapshot_points(view)

    @contextmanager
    def recover(self) -> Iterator[tuple[Snapshot, SavedStructures, Iterator[Change]]]:
        def sections() -> Iterator[Section]:
            while True:
                read, self.log.position, _ = self.log.read(self.log.position)
                yield from read
                if self.log.position.sequence >= head:
                    return

        with self.untrimmed(), _reporting_damage():
            head, snapshot_file, structures_file = self._describe_for_reading()
            snapshot = snapshots.decode(files.read(self._link, snapshot_file))
            sequence = snapshot.state.sequence
            self.log.position = Position(sequence, None, self.saved.snapshot_logged_bytes)
            yield snapshot, self._structures(sequence, structures_file), codec.changes_of(sections(), snapshot.state)

    def wait_for_room(self, nbytes: int) -> None:
        """The wait is in proportion to the write, so small ones go on even if no snapshot can be taken."""
        deadline = time.monotonic() + min(nbytes / _SLOWED_BYTES_A_SECOND, _LONGEST_WAIT)
        while self._untrimmed_bytes() > max(_LEAST_LOG_BYTES, _LOG_SHARE * self.saved.snapshot_bytes):
            if (now := time.monotonic()) >= deadline:
                return
            cancellation.check()
            if now - self._described_at >= _LOOK_AGAIN_SECONDS:
                self._describe()
            else:
                time.sleep(min(_LOOK_AGAIN_SECONDS, deadline - now))

    def append(self, change: Change, before: State) -> None:
        self.log.append(codec.change_section(change, before))
        self._note_position()

    def news(self, state: State) -> tuple[list[Change], bool]:
        with _reporting_damage():
            (sections, position), head = self.log.read_fetched(), math.inf
            if not sections:
                sections, position, head = self.log.read(position)
            changes = list(codec.changes_of(sections, state))
        self.log.position = position
        self._note_position()
        return changes, position.sequence < head

    def turn(self) -> AbstractContextManager[None]:
        return self.log.turn()

    @contextmanager
    def replay(self) -> Iterator[tuple[Snapshot, Iterator[Change]]]:
        with self.untrimmed(), _reporting_damage():
            snapshot = snapshots.decode(files.read(self._link, self._describe_for_reading()[1]))
            if snapshot.state.sequence > self.log.position.sequence:
                raise UnavailableError("this server has yet to catch up with the snapshot")
            yield snapshot, self._changes(snapshot.state, lambda: self.log.position.sequence)

    def untrimmed(self) -> AbstractContextManager[None]:
        return self._leases.holding(self.identity)

    def changes_after(self, state: State) -> tuple[int, Iterator[Change]]:
        head = self._describe()[0]
        return head - state.sequence, self._changes(state, lambda: head)

    def snapshot(self, view: View, structures_only: bool) -> None:
        self._save(view, view.saved_structures())

    def claim_snapshot(self) -> bool:
        return bool(self._link.run(_CLAIM, self._own | {"known": self.saved.snapshot_sequence}))

    def reserve_released(self) -> AbstractContextManager[None]:
        return nullcontext()

    def snapshot_points(self, view: View) -> None:
        self._save(view, [])

    def close(self) -> None: ...

    def _untrimmed_bytes(self) -> int:
        return self.log.position.logged_bytes - self.saved.trimmed_bytes

    def _note_position(self) -> None:
        if self._untrimmed_bytes() > _LARGE_BYTES:
            self._leases.note_position(self.identity, self.log.position.sequence)

    def _describe_for_reading(self) -> tuple[int, File, File]:
        """Describe files that stay for as long as `untrimmed` lasts."""
        described = self._describe()
        if self.saved.snapshot_bytes < _LARGE_BYTES:
            return described
        self._leases.renew()
        return self._describe()

    def _describe(self) -> tuple[int, File, File]:
        """The head, the snapshot and its structures."""
        self._described_at = time.monotonic()
        if not (rows := self._link.run(_DESCRIBE, self._own)):
            raise files.superseded(EndedError)
        head, snapshot, structures_file, structures_bytes, *saved = rows[0]
        self.saved = described = Saved(*saved)
        return head, File(snapshot, described.snapshot_bytes), File(structures_file, structures_bytes)

    def _save(self, view: View, built: SavedStructures) -> None:
        """Store what the database lacks of this snapshot. Another server may have taken it, or a later one."""
        sequence, snapshot = view.state.sequence, self._describe()[1]
        stored = self.saved.snapshot_sequence
        if stored > sequence or (stored == sequence and not built):
            return
        position = self.log.position  # At the view, or after it.
        values = self._own | {"sequence": sequence, "position": position.sequence, "token": position.token}
        self._link.run(_BEGIN_SAVING, self._own)
        with self._leases.renewing(_KEEP_SAVING, self._own):
            cache = files.write(self._link, self.identity, structures.encode(sequence, built)) if built else File()
            if stored < sequence:
                snapshot = files.write(self._link, self.identity, snapshots.encode(view))
            for name, file in (("snapshot", snapshot), ("structures", cache)):
                values |= {name: file.id, f"{name}_bytes": file.size, f"{name}_parts": file.parts}
            with suppress(OutdatedError):
                self._link.run(_SAVE, values)
        self._describe()
        if self.saved.snapshot_sequence < sequence:
            raise files.superseded()

    def _structures(self, sequence: int, file: File) -> SavedStructures:
        try:
            return structures.decode(sequence, files.read(self._link, file)) if file.id else []
        except FormatError as error:
            logger.warning("saved search structures are ignored, and built again: their file %s", error)
            return []

    def _changes(self, state: State, last: Callable[[], int]) -> Iterator[Change]:
        def sections() -> Iterator[Section]:
            sequence = state.sequence
            while sequence < last():
                with _reporting_damage():
                    if not (read := self.log.read(Position(sequence))[0][: last() - sequence]):
                        raise files.superseded()
                yield from read
                sequence += len(read)

        return codec.changes_of(sections(), state)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise UnavailableError(f"its record in the database {error}", "damaged") from error
