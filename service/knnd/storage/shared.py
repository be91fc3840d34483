"""What a journal and a catalog add to the seam when several servers use them at once.

Nobody locks anything for longer than one statement. A change names the version that it was resolved against, and is
refused with `OutdatedError` if another server came first.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from knnd.errors import UnavailableError
from knnd.storage.journal import Catalog, EntryKind, Journal


class UnreachableError(UnavailableError):
    """The shared database gave no answer."""

    code = "database_unavailable"


class SupersededError(UnavailableError):
    """The log cannot be followed from here: its index has ended, or the next change has been trimmed."""

    code = "replaced"


class EndedError(SupersededError):
    """The index is known to have been dropped or replaced."""


class SharedJournal(Journal, Protocol):
    """A journal that other servers append to as well."""

    identity: int  # Never used again, so an index is not mistaken for an earlier one of its name.


class Listing(NamedTuple):
    """The whole catalog at one version."""

    version: int  # Versions are only ever equal or not.
    identities: dict[str, int]  # Of each index's journal.
    entries: dict[EntryKind, dict[str, dict[str, Any]]]


class Survey(NamedTuple):
    """The catalog's version, and the last sequence number of some journals, at one moment."""

    version: int
    heads: dict[int, float]  # By identity. Infinite if the log does not continue what this server has read of it.


class SurveyLine(Protocol):
    """Surveys for an event loop, one at a time. No method blocks. After any error, only `close` may be called."""

    def fileno(self) -> int:
        """Turns readable when there is something to `receive`, and when the database has taken too long."""

    def send(self, journals: Sequence[SharedJournal]) -> None: ...

    def receive(self) -> Survey | None:
        """The answer, or None if more of it has to come."""

    def close(self) -> None: ...


class SharedCatalog(Catalog, Protocol):
    """A catalog that other servers change as well. One thread at a time may `refresh` or change it."""

    listing: Listing  # As last read or changed. Each change is made on the condition that it still holds.

    def journal(self, name: str) -> SharedJournal: ...

    def refresh(self) -> None: ...

    def survey(self, journals: Sequence[SharedJournal]) -> Survey:
        """Ask about the catalog and these journals, in one round trip."""

    def open_survey_line(self) -> SurveyLine: ...

    def recent_heads(self) -> dict[int, float]:
        """Those of the journals that changed since about the last call, by identity. For one thread."""
