"""A set of named indexes: creating, loading, restoring, reconfiguring and dropping them."""

import copy
import dataclasses
import logging
import operator
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from knnd.engine import resharding, writes
from knnd.engine.aliases import Aliases
from knnd.engine.following.follower import Follower
from knnd.engine.following.mirror import Mirror
from knnd.engine.index import Index
from knnd.engine.keys import Keys
from knnd.engine.registry import LOADING, CatalogChange, Registry, not_found, replaced
from knnd.engine.snapshots.policy import FOR_TABLES, SnapshotPolicy
from knnd.engine.snapshots.scheduler import SnapshotScheduler
from knnd.engine.writes import Write
from knnd.errors import ConflictError, InvalidInputError, KnndError, OutOfSpaceError, UnavailableError
from knnd.model.settings import Changes, IndexChanges, NewIndex, Settings, parse_new_index
from knnd.resources import cancellation
from knnd.resources.memory_budget import MemoryBudget
from knnd.storage.directory.catalog import DataDirectory
from knnd.storage.directory.disk import Disk
from knnd.storage.failures import explained_failures, is_full
from knnd.storage.format import untrusted_snapshots
from knnd.storage.journal import Catalog, Journal, Staged
from knnd.storage.no_journal import NoCatalog
from knnd.storage.shared import SharedCatalog, SupersededError, UnreachableError
from knnd.store.memory.store import MemoryStore
from knnd.store.protocol import State, Store

logger = logging.getLogger(__name__)

_MANY_INDEXES = 100


class Database:
    """Named indexes that share a memory limit, kept in a data directory or, if that is None, in memory alone.

    With `shared` they are kept in that catalog instead, and each request must first wait for `follower`.
    Call `load` to bring the stored indexes into service. As a context manager it closes at the end.
    Every method is thread-safe, and all but `get` and `indexes` may block.
    """

    def __init__(
        self,
        data_dir: Path | str | None,
        memory_limit: int | None = None,
        new_store: Callable[[State], Store] = MemoryStore,
        *,
        has_cluster: bool = False,
        disk: Disk | None = None,
        policy: SnapshotPolicy | None = None,
        shared: SharedCatalog | None = None,
    ) -> None:
        self._catalog: Catalog = shared or (
            NoCatalog() if data_dir is None else DataDirectory(Path(data_dir), disk or Disk())
        )
        is_durable = self._catalog.is_durable
        if has_cluster and not is_durable:
            raise InvalidInputError("a cluster needs a data directory, from which to reload a lost shard")
        self._make_store = new_store
        self._has_cluster = has_cluster
        self._registry = Registry()
        self._entries = self._registry.entries
        self._entries.update(dict.fromkeys(self._catalog.names(), LOADING))
        policy = policy or (FOR_TABLES if shared else SnapshotPolicy())
        self._scheduler = SnapshotScheduler(policy, self._entries, in_background=is_durable)
        self.budget = MemoryBudget(memory_limit)
        self.ready = not is_durable
        self._change: CatalogChange = operator.call
        self._current: Callable[[str], Index | KnndError | None] = self._entries.get
        self.follower: Follower | None = None
        if shared:
            mirror = Mirror(shared, self._registry, self._loaded)
            self._change, self._current = mirror.change, mirror.current
            self.aliases, self.keys = mirror.aliases, mirror.keys
            self.follower = Follower(shared, self._registry, mirror)
        else:
            self.aliases = Aliases(self._catalog, self._registry, self._change)
            self.keys = Keys(self._catalog, self._change)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def load(self) -> None:
        """Load the stored indexes, each serving as soon as it can. A damaged one is left out of service."""
        if self.follower:
            self.follower.load()
        else:
            for name in list(self._entries):
                with suppress(UnavailableError), self._registry.claimed(name):
                    if self._entries.get(name) is LOADING:
                        self._entries[name] = self._loaded(name)
        self._catalog.finish_loading()
        self.ready = True
        for name in list(self._entries):
            self._scheduler.note_change(name)

    def close(self) -> None:
        """Take the last snapshots and refuse further changes. Readers that hold a view can finish."""
        self._registry.close()
        if self.follower:
            self.follower.close()
        self._scheduler.close()
        self._catalog.close()

    def get(self, name: str) -> Index:
        return self._registry.get(name)

    def get_once_loaded(self, name: str) -> Index:
        """For long requests, during which another server may have made the index."""
        if self.follower and self._entries.get(name) is LOADING:
            self.follower.wait_until_current(name)
        return self.get(name)

    def indexes(self) -> list[Index]:
        """The indexes that are in service."""
        return [entry for entry in self._entries.copy().values() if isinstance(entry, Index)]

    def descriptions(self, shown: Callable[[str], bool] = lambda _: True) -> list[dict[str, Any]]:
        """Describe the `shown` indexes, by name. One that is out of service has only `name` and `error`."""
        return [_description(name, entry) for name, entry in sorted(self._entries.copy().items()) if shown(name)]

    def create(self, new: NewIndex, first: Write | None = None, replacing: Index | None = None) -> Index:
        """Make an index, perhaps in another's place. With a `first` write, it has those points or does not appear."""
        settings, first = Settings.create(new), first or Write()

        def fill(store: Store) -> None:
            with ExitStack() as held:

                def admit(more: int) -> None:
                    held.enter_context(store.admitting(more, 0))

                if change := writes.resolve_write(first, store.view, store.view.state, admit):
                    with store.admitting(*first.size):
                        store.apply(change)

        def check() -> None:
            if replacing is None or self._current(new.name) is not replacing:
                self._check_is_free(new.name, "")

        with self._registry.claimed(new.name):
            return self._new_index(State(settings, sequence=replacing.sequence if replacing else 0), fill, check)

    def restore(self, name: str, file: Path, replace: bool, shards: int | None = None) -> Index:
        """Make an index from an exported snapshot. `shards` defaults to the snapshot's, or to 1 with no cluster."""

        def fill(store: Store) -> None:
            with store.admitting(snapshot.size, text_bytes):
                store.load(snapshot.chunks, snapshot.size, [])
                snapshot.finish()

        with self._registry.claimed(name):
            self.check_restore(name, replace, shards)
            shards = 1 if shards is None and not self._has_cluster else shards
            with explained_failures(), file.open("rb") as upload, self.budget.reserve() as held:
                snapshot, text_bytes = untrusted_snapshots.checked(upload, name, shards, held)
                state = snapshot.state
                if isinstance(old := self._entries.get(name), Index):  # A cache that is keyed on it must see a change.
                    state = dataclasses.replace(state, sequence=old.sequence + 1)
                return self._new_index(state, fill, partial(self.check_restore, name, replace, shards))

    def configure(self, name: str, changes: IndexChanges) -> Index:
        """Change settings, all or none. Reads and writes go on, also while the points move to other shards."""
        index, others = self.get(name), Changes(**changes.model_dump(include=set(Changes.model_fields)))
        settings = index.view.state.settings
        if changes.shards is None or changes.shards == settings.shards:
            index.configure(others)
        else:
            settings.changed(others)  # Both refuse before any work.
            self.check_shards(changes.shards)
            self._reshard(index, changes.shards, others)
        return index

    def check_restore(self, name: str, replace: bool, shards: int | None) -> None:
        """Refuse a restore that must fail whatever the snapshot holds, so that it need not be uploaded."""
        if not replace:
            self._check_is_free(name, "; ask for replace to swap it for the snapshot")
        self.check_shards(parse_new_index({"name": name, "dimension": 1, "shards": shards}).shards or 1)

    def check_shards(self, shards: int) -> None:
        if shards > 1 and not self._has_cluster:
            problem = f"{shards} shards need a cluster: start the server with --cluster RAY_ADDRESS"
            raise InvalidInputError(problem, "no_cluster")

    def drop(self, name: str) -> None:
        def attempt() -> None:
            if name not in self._entries:
                raise not_found(name)
            self.aliases.check_has_none(name)
            with self._registry.replacing(name, not_found(name)):
                self._catalog.withdraw(name)
                del self._entries[name]

        with self._registry.claimed(name):
            self._change(attempt)
            self._catalog.clean_up(name)

    def scratch_file(self) -> AbstractContextManager[Path]:
        """An empty private file, removed at the end. It is in the data directory if there is one."""
        return self._catalog.scratch_file()

    def _new_store(self, journal: Journal, state: State) -> Store:
        self.check_shards(state.settings.shards)
        store = self._make_store(state)
        store.attach(self.budget, journal.replay)
        return store

    def _loaded(self, name: str, journal: Journal | None = None) -> Index | KnndError:
        try:
            journal = journal or self._catalog.journal(name)
            new_store = partial(self._new_store, journal)
            index = Index.load(journal, new_store, self._scheduler, len(self._entries) > _MANY_INDEXES)
        except (SupersededError, UnreachableError):
            raise  # These pass, and the follower tries again.
        except Exception as error:
            logger.error("index %s is out of service: %s", name, error, exc_info=not isinstance(error, KnndError))
            if isinstance(error, KnndError):
                return copy.copy(error)  # Without its traceback, which holds on to the points.
            return UnavailableError(f"it could not be loaded ({type(error).__name__}); see the server's log")
        self._catalog.clean_up(name)
        return index

    def _new_index(self, state: State, fill: Callable[[Store], None], check: Callable[[], None]) -> Index:
        """Fill a store. If that succeeds and `check` still passes, it takes its name in the catalog and here."""

        def attempt() -> None:
            check()
            self.aliases.check_name_is_free(name)
            with self._registry.replacing(name, replaced(name)):
                publish()
                self._entries[name] = index

        name = state.settings.name
        check()
        self.aliases.check_name_is_free(name)
        if state.settings.shards == 1 and name not in self._entries:
            self.budget.admit_index()
        with self._staging(state) as (store, (journal, publish)):
            fill(store)
            journal.create(store.view)
            index = Index(store, journal, self._scheduler)
            store.start()
            self._change(attempt)
        index.watch_expiry()
        self._catalog.clean_up(name)
        self._scheduler.note_change(name)
        return index

    def _reshard(self, index: Index, shards: int, others: Changes) -> None:
        """Move an index to another number of shards. A drop or a restore meanwhile does not wait, and ends this."""

        def check() -> None:
            cancellation.check()
            index.check_in_service()
            if index.journal is not source:
                raise ConflictError("another request has changed the shards meanwhile", "resharded")

        def switch() -> None:
            with self._registry.replacing(name, not_found(name)):
                check()
                with source.turn():
                    migration.finish(others)
                    publish(migration.copied)
                index.switch_to(store, journal)

        source = index.journal
        with source.untrimmed():
            view = index.view
            name = view.state.settings.name
            try:
                with self._staging(resharding.resharded(view.state, shards)) as (store, (journal, publish)):
                    migration = resharding.Migration(source, view, store, journal, check)
                    migration.catch_up()
                    with self._registry.claimed(name):
                        self._change(switch)
            except UnavailableError:
                check()  # A log that was closed meanwhile is not damaged.
                raise
        with suppress(UnavailableError), self._registry.claimed(name):
            self._catalog.clean_up(name)
        self._scheduler.note_change(name)

    @contextmanager
    def _staging(self, state: State) -> Iterator[tuple[Store, Staged]]:
        """A new store and its unpublished journal. Both are discarded if the block fails."""
        with self._catalog.staging(state.settings.name) as staged:
            store = self._new_store(staged.journal, state)
            try:
                with explained_failures():
                    yield store, staged
            except BaseException as error:
                store.close()
                staged.journal.close()
                if isinstance(error, OutOfSpaceError) and is_full(error):
                    self._scheduler.free_disk()
                raise

    def _check_is_free(self, name: str, advice: str) -> None:
        if name in self._entries:
            raise ConflictError(f"an index named {name} exists already{advice}", "index_exists")


def _description(name: str, entry: Index | KnndError) -> dict[str, Any]:
    try:
        return entry.describe() if isinstance(entry, Index) else {"name": name, "error": entry.detail}
    except UnavailableError as error:  # A shard is down, and the count is not known without it.
        return {"name": name, "error": error.detail}
