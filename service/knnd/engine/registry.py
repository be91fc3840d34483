"""Which index answers to each name in this process, and who may change that."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from knnd.engine.index import Index
from knnd.errors import KnndError, NotFoundError, UnavailableError, stopping
from knnd.storage.failures import explained_failures
from knnd.storage.journal import UncertainOutcomeError

LOADING = UnavailableError("it is still loading", "loading")

# Runs a function that checks and makes one change of the catalog: once, or until no other server comes first.
CatalogChange = Callable[[Callable[[], None]], None]


class Registry:
    """A database's indexes by name. Lookups take no lock; an entry changes only while its name is claimed."""

    def __init__(self) -> None:
        self.entries: dict[str, Index | KnndError] = {}  # An error says why the index is out of service.
        self._claimed_names: set[str] = set()
        self._name_freed = threading.Condition()
        self._is_closed = False

    def get(self, name: str) -> Index:
        entry = self.entries.get(name)
        if isinstance(entry, Index):
            return entry
        if entry is None:
            raise not_found(name)
        raise UnavailableError(f"index {name} is out of service: {entry.detail}", entry.code)

    @contextmanager
    def claimed(self, *names: str) -> Iterator[None]:
        """Allow one load, create, restore, drop or change of an alias at a time for each name."""
        with self._name_freed:
            self._name_freed.wait_for(lambda: self._claimed_names.isdisjoint(names))
            if self._is_closed:
                raise stopping()
            self._claimed_names.update(names)
        try:
            yield
        finally:
            with self._name_freed:
                self._claimed_names.difference_update(names)
                self._name_freed.notify_all()

    @contextmanager
    def replacing(self, name: str, refusal: KnndError) -> Iterator[None]:
        """Pause any index of that name while the catalog changes. If it loses its entry, it ends with `refusal`."""
        old = self.entries.get(name)
        with old.paused() if isinstance(old, Index) else nullcontext(), explained_failures():
            try:
                yield
            except UncertainOutcomeError as error:
                # A write that was acknowledged now might go to the journal that a restart discards.
                refusal = self.entries[name] = copy.copy(error)
                raise
            finally:
                if isinstance(old, Index) and self.entries.get(name) is not old:
                    old.retire(refusal)

    def close(self) -> None:
        """Refuse new claims, and wait for those under way."""
        with self._name_freed:
            self._is_closed = True
            self._name_freed.wait_for(lambda: not self._claimed_names)


def replaced(name: str) -> UnavailableError:
    return UnavailableError(f"index {name} was just replaced; try again", "replaced")


def not_found(name: str) -> NotFoundError:
    return NotFoundError(f"there is no index named {name[:80]}", "index_not_found")
