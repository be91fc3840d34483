"""What one index keeps in PostgreSQL: a snapshot, the log of changes since, and a cache of search structures."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

from knnd.errors import UnavailableError
from knnd.storage import structures
from knnd.storage.failures import FormatError
from knnd.storage.format import codec, snapshots
from knnd.storage.format.container import Section
from knnd.storage.journal import JournalSize, OutdatedError
from knnd.storage.postgres import files
from knnd.storage.postgres.files import File
from knnd.storage.postgres.link import Link, new_token
from knnd.storage.postgres.log import Position, SharedLog
from knnd.storage.postgres.tables import required
from knnd.storage.postgres.upkeep import GRACE, Upkeep
from knnd.store.protocol import Change, SavedStructures, Snapshot, State, View

logger = logging.getLogger(__name__)


class Saved(NamedTuple):
    """A journal's snapshot, as its row describes it."""

    snapshot_sequence: int = -1
    snapshot_logged_bytes: int = 0
    snapshot_bytes: int = 0


_CREATE = """
INSERT INTO knnd_journals (id, head, token, held_until)
VALUES (%(journal)s, %(sequence)s, %(token)s, now() + interval '1 minute') ON CONFLICT DO NOTHING
"""
_HOLD = f"UPDATE knnd_journals SET held_until = greatest(held_until, now() + {GRACE}) WHERE id = %(journal)s"
# Until then, the space of the snapshot before may not be free for the next.
_SAVING = f"saving_until = now() + {GRACE} + interval '1.5 seconds'"
_CLAIM = f"UPDATE knnd_journals SET {_SAVING} WHERE id = %(journal)s AND saving_until < now() RETURNING 1"
_KEEP_SAVING = f"UPDATE knnd_journals SET {_SAVING} WHERE id = %(journal)s"
_DESCRIBE = f"""
SELECT head, snapshot, structures, structures_bytes, {", ".join(Saved._fields)}
FROM knnd_journals WHERE id = %(journal)s AND NOT has_ended
"""
_IS_NEWER = "id = %(journal)s AND snapshot_sequence <= %(sequence)s AND head >= %(sequence)s"
_SAVE = f"""
{required(f"UPDATE knnd_journals SET {_SAVING} WHERE {_IS_NEWER}")};
UPDATE knnd_files f SET kept_until = now() + {GRACE}, superseded_at = %(sequence)s FROM knnd_journals j
WHERE j.id = %(journal)s AND f.id IN (snapshot, structures);
WITH kept AS (UPDATE knnd_files SET kept_until = 'infinity' WHERE id IN (%(snapshot)s, %(structures)s) RETURNING 1)
SELECT knnd_require(count(*) = num_nonnulls(%(snapshot)s, %(structures)s)) FROM kept;
UPDATE knnd_journals SET
    snapshot = %(snapshot)s, snapshot_bytes = %(snapshot_bytes)s, snapshot_sequence = %(sequence)s,
    structures = %(structures)s, structures_bytes = %(structures_bytes)s,
    snapshot_logged_bytes = coalesce(
        (SELECT logged_bytes FROM knnd_log WHERE journal = id AND sequence = %(sequence)s), snapshot_logged_bytes
    )
WHERE id = %(journal)s
"""


class PostgresJournal:
    """The `SharedJournal` of one index."""

    free_bytes = math.inf

    def __init__(self, link: Link, upkeep: Upkeep, identity: int) -> None:
        self._link, self._upkeep, self.identity = link, upkeep, identity
        self._own: dict[str, Any] = {"journal": identity}
        self.log = SharedLog(link, upkeep, identity)
        self.saved = Saved()

    @property
    def size(self) -> JournalSize:
        position, (sequence, logged_bytes, snapshot_bytes) = self.log.position, self.saved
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
            head, snapshot_file, structures_file = self._describe()
            snapshot = snapshots.decode(files.read(self._link, snapshot_file))
            sequence = snapshot.state.sequence
            self.log.position = Position(sequence, None, self.saved.snapshot_logged_bytes)
            yield snapshot, self._structures(sequence, structures_file), codec.changes_of(sections(), snapshot.state)

    def append(self, change: Change, before: State) -> None:
        self.log.append(codec.change_section(change, before))

    def news(self, state: State) -> tuple[list[Change], bool]:
        with _reporting_damage():
            sections, position, head = self.log.read(self.log.position)
            changes = list(codec.changes_of(sections, state))
        self.log.position = position
        return changes, position.sequence < head

    def turn(self) -> AbstractContextManager[None]:
        return self.log.turn()

    @contextmanager
    def replay(self) -> Iterator[tuple[Snapshot, Iterator[Change]]]:
        with self.untrimmed(), _reporting_damage():
            snapshot = snapshots.decode(files.read(self._link, self._describe()[1]))
            if snapshot.state.sequence > self.log.position.sequence:
                raise UnavailableError("this server has yet to catch up with the snapshot")
            yield snapshot, self._changes(snapshot.state, lambda: self.log.position.sequence)

    def untrimmed(self) -> AbstractContextManager[None]:
        return self._upkeep.renewing(_HOLD, self._own)

    def changes_after(self, state: State) -> tuple[int, Iterator[Change]]:
        head = self._describe()[0]
        return head - state.sequence, self._changes(state, lambda: head)

    def snapshot(self, view: View, structures_only: bool) -> None:
        self._save(view, view.saved_structures())

    def claim_snapshot(self) -> bool:
        self._describe()  # So that the next look knows of another server's snapshot.
        return bool(self._link.run(_CLAIM, self._own))

    def reserve_released(self) -> AbstractContextManager[None]:
        return nullcontext()

    def snapshot_points(self, view: View) -> None:
        self._save(view, [])

    def close(self) -> None: ...

    def _describe(self) -> tuple[int, File, File]:
        """The head, the snapshot and its structures."""
        if not (rows := self._link.run(_DESCRIBE, self._own)):
            raise files.superseded()
        head, snapshot, structures_file, structures_bytes, *saved = rows[0]
        self.saved = described = Saved(*saved)
        return head, File(snapshot, described.snapshot_bytes), File(structures_file, structures_bytes)

    def _save(self, view: View, built: SavedStructures) -> None:
        """Store what the database lacks of this snapshot. Another server may have taken it, or a later one."""
        sequence, snapshot = view.state.sequence, self._describe()[1]
        stored = self.saved.snapshot_sequence
        if stored > sequence or (stored == sequence and not built):
            return
        with self._upkeep.renewing(_KEEP_SAVING, self._own):
            cache = files.write(self._link, self.identity, structures.encode(sequence, built)) if built else File()
            if stored < sequence:
                snapshot = files.write(self._link, self.identity, snapshots.encode(view))
            values = {"sequence": sequence, "snapshot": snapshot.id, "snapshot_bytes": snapshot.size}
            with suppress(OutdatedError):
                self._link.run(_SAVE, self._own | values | {"structures": cache.id, "structures_bytes": cache.size})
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
