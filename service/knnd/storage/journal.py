"""The seam between the engine and whatever makes its indexes durable.

A `Journal` keeps one index, as a snapshot and the log of changes since. A `Catalog` lists indexes, aliases and keys.
Neither makes a choice: the engine resolves each change beforehand, and says when to take a snapshot.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from knnd.errors import UnavailableError
from knnd.store.protocol import Change, SavedStructures, Snapshot, State, View

EntryKind = Literal["aliases", "keys"]


class JournalSize(NamedTuple):
    """How much a journal holds. The log counts only what its snapshot lacks."""

    log_changes: int = 0
    log_bytes: int = 0
    snapshot_bytes: int = 0

    @property
    def nbytes(self) -> int:
        return self.snapshot_bytes + self.log_bytes


class Journal(Protocol):
    """The durable record of one index. An append, a snapshot and any number of readers may run at once."""

    @property
    def size(self) -> JournalSize: ...

    @property
    def free_bytes(self) -> float:
        """The space that it has left to grow into."""

    def create(self, view: View) -> None:
        """Begin a staged journal, with `view` as its snapshot and an empty log."""

    def recover(self) -> AbstractContextManager[tuple[Snapshot, SavedStructures, Iterator[Change]]]:
        """Open a stored journal and stream all of it. If the block succeeds, what a crash left behind is removed.

        The list of structures may stay empty until the snapshot's last chunk has been taken.
        """

    def wait_for_room(self, nbytes: int) -> None:
        """Slow a write of about that size down, if writers are outrunning the snapshots. Hold no lock meanwhile."""

    def append(self, change: Change, before: State) -> None:
        """Make the change that follows `before` durable, or raise `OutdatedError`."""

    def news(self, state: State) -> tuple[list[Change], bool]:
        """The next changes that other servers have logged after `state`, and whether there are more. Apply them all."""

    def turn(self) -> AbstractContextManager[None]:
        """Make other servers wait until the next append, so that a slow writer is not outrun for ever."""

    def replay(self) -> AbstractContextManager[tuple[Snapshot, Iterator[Change]]]:
        """Stream the snapshot, then each later change, including those that are appended meanwhile."""

    def untrimmed(self) -> AbstractContextManager[None]:
        """Keep every logged change for the length of the block, even if a snapshot is taken."""

    def changes_after(self, state: State) -> tuple[int, Iterator[Change]]:
        """How many changes the log holds now after `state`, and those changes. Call within `untrimmed`."""

    def snapshot(self, view: View, structures_only: bool) -> None:
        """Make `view` the snapshot, with its search structures, and trim the log.

        `structures_only` says that the present snapshot has the view's points already.
        """

    def claim_snapshot(self) -> bool:
        """Whether a snapshot that is due may be taken now: no other server is at it, and the last has settled."""

    def reserve_released(self) -> AbstractContextManager[None]:
        """Give up the space that is set aside for a full disk, for a delete and `snapshot_points`."""

    def snapshot_points(self, view: View) -> None:
        """Take the smallest snapshot: one without search structures."""

    def close(self) -> None: ...


class SoleWriter:
    """The part of a `Journal` that is idle unless servers share it."""

    def wait_for_room(self, nbytes: int) -> None: ...

    def news(self, state: State) -> tuple[list[Change], bool]:
        return [], False

    def turn(self) -> AbstractContextManager[None]:
        return nullcontext()

    def claim_snapshot(self) -> bool:
        return True


class Publish(Protocol):
    """Makes a staged journal the index of its name, in one step that replaces any other."""

    def __call__(self, copied: int | None = None) -> None:
        """For a copy of the present index, `copied` is the last change that it has. A later one outdates it."""


class Staged(NamedTuple):
    """A journal that no restart will find until it is published."""

    journal: Journal
    publish: Publish


class Catalog(Protocol):
    """The durable set of indexes, aliases and keys. Calls that concern one name must not overlap."""

    @property
    def is_durable(self) -> bool: ...

    def names(self) -> list[str]: ...

    def journal(self, name: str) -> Journal:
        """The journal of a stored index, ready for `recover`."""

    def finish_loading(self) -> None:
        """Say that every stored index has been recovered, or given up on."""

    def staging(self, name: str) -> AbstractContextManager[Staged]:
        """A new journal for that name, which is discarded unless the block publishes it."""

    def withdraw(self, name: str) -> None:
        """End the index of that name, in one step."""

    def clean_up(self, name: str) -> None:
        """Free the space of the name's replaced and withdrawn journals. This may be slow, but never fails."""

    def entries(self, kind: EntryKind) -> dict[str, dict[str, Any]]:
        """The fields of every alias, or of every key, by name."""

    def put_entry(self, kind: EntryKind, name: str, fields: Mapping[str, Any]) -> None:
        """Store an entry, in one step that replaces any other of that name."""

    def remove_entry(self, kind: EntryKind, name: str) -> None: ...

    def scratch_file(self) -> AbstractContextManager[Path]:
        """An empty private file, removed at the end."""

    def close(self) -> None: ...


class OutdatedError(Exception):
    """Another server changed the log or the catalog first, and nothing was stored. See `shared.py`."""


class UncertainOutcomeError(UnavailableError):
    """Publishing or withdrawing failed halfway. A restart may find the index as it was, or as it was to become."""

    code = "disk_error"
