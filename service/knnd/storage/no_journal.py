"""The journal and catalog of a database that lives in memory alone."""

import math
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NoReturn

from knnd.storage.failures import explained_failures
from knnd.storage.journal import EntryKind, JournalSize, SoleWriter, Staged
from knnd.store.protocol import Change, State, View


def _nothing_to_read(*_: object) -> NoReturn:
    raise LookupError("a database in memory stores nothing that could be read back")


@contextmanager
def temporary_file() -> Iterator[Path]:
    with explained_failures():
        file = tempfile.NamedTemporaryFile(prefix="knnd-")  # noqa: SIM115 - the caller's errors are its own
    with file:
        yield Path(file.name)


class NoJournal(SoleWriter):
    """A `Journal` that keeps nothing. Only restarts and shards read a journal, and memory alone has neither."""

    size = JournalSize()
    free_bytes = math.inf
    recover = replay = untrimmed = changes_after = _nothing_to_read

    def create(self, view: View) -> None: ...

    def append(self, change: Change, before: State) -> None: ...

    def snapshot(self, view: View, structures_only: bool) -> None: ...

    def reserve_released(self) -> AbstractContextManager[None]:
        return nullcontext()

    def snapshot_points(self, view: View) -> None: ...

    def close(self) -> None: ...


class NoCatalog:
    """A `Catalog` that starts empty and keeps nothing."""

    is_durable = False
    journal = _nothing_to_read

    def names(self) -> list[str]:
        return []

    def finish_loading(self) -> None: ...

    def staging(self, name: str) -> AbstractContextManager[Staged]:
        return nullcontext(Staged(NoJournal(), lambda copied=None: None))

    def withdraw(self, name: str) -> None: ...

    def clean_up(self, name: str) -> None: ...

    def entries(self, kind: EntryKind) -> dict[str, dict[str, Any]]:
        return {}

    def put_entry(self, kind: EntryKind, name: str, fields: Mapping[str, Any]) -> None: ...

    def remove_entry(self, kind: EntryKind, name: str) -> None: ...

    scratch_file = staticmethod(temporary_file)

    def close(self) -> None: ...
