"""This server's copy of a shared catalog and its indexes."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, cast

from knnd.engine.aliases import Aliases
from knnd.engine.index import Index
from knnd.engine.keys import Keys
from knnd.engine.registry import LOADING, Registry, not_found, replaced
from knnd.errors import KnndError, UnavailableError
from knnd.storage.journal import Journal, OutdatedError
from knnd.storage.shared import SharedCatalog, SharedJournal, SupersededError, UnreachableError

logger = logging.getLogger(__name__)

_LOADS = 8  # For one request, while other servers keep replacing its index.
_CHANGE_SECONDS = 20.0
_RETRY_SECONDS, _RETRY_FACTOR = 2.0, 20  # A failed load is tried again, though not for over a twentieth of the time.


class _Failure(NamedTuple):
    """An index that could not be loaded. The cause may pass, as it does when a restore of the database ends."""

    identity: int
    retry_at: float


class Mirror:
    """Brings the registry, the aliases and the keys up to date. Only `current` and `state_of` never block.

    An index that was replaced stays in the registry until its successor has loaded, for requests that came earlier.
    """

    def __init__(
        self, catalog: SharedCatalog, registry: Registry, load: Callable[[str, Journal], Index | KnndError]
    ) -> None:
        self._catalog, self._entries, self._load = catalog, registry.entries, load
        self._lock = threading.RLock()  # Taken after a name's claim, and before an index's own locks.
        self._failed: dict[str, _Failure] = {}
        self._is_closed = False
        self.aliases = Aliases(catalog, registry, self.change, self._follow_or_unload)
        self.keys = Keys(catalog, self.change)
        self.version = catalog.listing.version  # Set last, so whoever reads it finds all that it stands for.

    def current(self, name: str) -> Index | KnndError | None:
        """The entry of that name, or `LOADING` if it is not the one that the catalog lists."""
        entry = self._entries.get(name)
        if entry is None or entry is LOADING:
            return entry
        if isinstance(entry, Index):
            identity = journal_of(entry).identity
        elif (failure := self._failed.get(name)) and time.monotonic() < failure.retry_at:
            identity = failure.identity
        else:
            return LOADING
        return entry if identity == self._catalog.listing.identities.get(name) else LOADING

    def state_of(self, name: str) -> object:
        """A value that stays equal only while the catalog, and the index or alias of that name, stay as they are."""
        version, entry = self.version, self._entries.get(self.aliases.resolved(name))
        return version, entry, isinstance(entry, Index) and entry.sequence

    def change(self, attempt: Callable[[], None]) -> None:
        """Check and make a change of the catalog, and again if another server came first."""
        deadline = time.monotonic() + _CHANGE_SECONDS
        with self._lock:
            while time.monotonic() < deadline:
                if self.version != self._catalog.listing.version:  # An earlier change ended halfway.
                    self.refresh()
                try:
                    attempt()
                except OutdatedError:
                    self.refresh()
                else:
                    self.version = self._catalog.listing.version
                    return
        raise UnavailableError("other servers kept changing the catalog; nothing was stored", "overloaded")

    def refresh(self) -> None:
        with self._lock:
            self._catalog.refresh()
            version, identities, entries = self._catalog.listing
            self.keys.adopt(entries["keys"])
            self._entries.update(dict.fromkeys(identities.keys() - self._entries.keys(), LOADING))
            self.aliases.adopt(entries["aliases"])
            for name in self._entries.keys() - identities.keys():
                self._failed.pop(name, None)
                _retire(self._entries.pop(name), not_found(name))
            self.version = version

    def bring_up(self, name: str, head: float) -> None:
        """Load or follow an index until it has the change `head`, or all there are. One call at a time for a name."""
        for _ in range(_LOADS):
            if (entry := self.current(name)) is LOADING:
                with self._lock:  # This server may be publishing it just now.
                    entry = self.current(name)
            try:
                if isinstance(entry, Index) and self._follow(entry, head):
                    return
                if isinstance(entry, Index):
                    self.refresh()
                    if self.current(name) is not entry:
                        continue
                    logger.warning("index %s cannot follow its log any further, and is loaded again", name)
                elif entry is not LOADING:
                    return
                if self._reload(name):
                    return
            except SupersededError:
                self.refresh()
        raise replaced(name)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True

    def _follow(self, index: Index, head: float) -> bool:
        try:
            index.catch_up(head)
        except UnreachableError:
            raise
        except KnndError:
            return False
        return True

    def _follow_or_unload(self, name: str) -> None:
        """Requests that are under way may reach an index by a new alias. They have not waited for it to catch up."""
        entry = self.current(name)
        if entry is LOADING or (isinstance(entry, Index) and not self._follow(entry, float("inf"))):
            self._install(name, LOADING)

    def _reload(self, name: str) -> bool:
        journal, began = self._catalog.journal(name), time.monotonic()
        loaded = self._load(name, journal)
        with self._lock:
            if self._is_closed or self._catalog.listing.identities.get(name) != journal.identity:
                _retire(loaded, replaced(name))
                return self._is_closed
            if isinstance(loaded, KnndError):
                now = time.monotonic()
                self._failed[name] = _Failure(journal.identity, now + _RETRY_SECONDS + _RETRY_FACTOR * (now - began))
            self._install(name, loaded)
        return True

    def _install(self, name: str, entry: Index | KnndError) -> None:
        old, self._entries[name] = self._entries[name], entry
        _retire(old, replaced(name))


def journal_of(index: Index) -> SharedJournal:
    return cast(SharedJournal, index.journal)


def _retire(entry: Index | KnndError, refusal: KnndError) -> None:
    """End an index on a thread of its own, since that waits for any snapshot under way."""

    def retire(index: Index) -> None:
        with suppress(KnndError), index.paused():
            index.retire(refusal)

    if isinstance(entry, Index):
        threading.Thread(target=retire, args=[entry], name="retire", daemon=True).start()
