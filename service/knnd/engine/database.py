"""Every index in a data directory, by name."""

import copy
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from knnd.engine import resharding, writes
from knnd.engine.index import Index
from knnd.engine.snapshots.policy import SnapshotPolicy
from knnd.engine.snapshots.scheduler import SnapshotScheduler
from knnd.engine.writes import Write
from knnd.errors import ConflictError, InvalidInputError, KnndError, NotFoundError, OutOfSpaceError, UnavailableError
from knnd.model.settings import Changes, IndexChanges, NewIndex, Settings, parse_new_index
from knnd.resources import cancellation
from knnd.resources.memory_budget import MemoryBudget
from knnd.storage import untrusted_snapshots
from knnd.storage.directory import DataDirectory, UncertainMoveError
from knnd.storage.disk import Disk, explained_failures, is_full
from knnd.storage.index_files import IndexFiles
from knnd.store.memory.store import MemoryStore
from knnd.store.protocol import State, Store

logger = logging.getLogger(__name__)

_LOADING = UnavailableError("it is still loading", "loading")
_MANY_INDEXES = 100


class Database:
    """Every method is thread-safe, and all but `get`, `indexes` and `ready` may block."""

    def __init__(
        self,
        data_dir: Path | str,
        memory_limit: int | None = None,
        new_store: Callable[[State], Store] = MemoryStore,
        *,
        has_cluster: bool = False,
        disk: Disk | None = None,
        policy: SnapshotPolicy | None = None,
    ) -> None:
        self._directory = DataDirectory(Path(data_dir).absolute(), disk or Disk())
        self._directory.sweep()
        self._make_store = new_store
        self._has_cluster = has_cluster
        self.budget = MemoryBudget(memory_limit)
        self._entries: dict[str, Index | KnndError] = dict.fromkeys(self._directory.names(), _LOADING)
        self._busy_names: set[str] = set()
        self._name_freed = threading.Condition()
        self._closed = threading.Event()
        self._scheduler = SnapshotScheduler(policy or SnapshotPolicy(), self._entries)
        self.ready = False

    def load(self) -> None:
        """Load the stored indexes, each serving as soon as it can. A damaged one is left out of service."""
        for name in list(self._entries):
            with suppress(UnavailableError), self._claimed(name):
                if self._entries.get(name) is _LOADING:
                    self._entries[name] = self._loaded(name)
        self._directory.reserve.fit()
        self.ready = True
        for name in list(self._entries):
            self._scheduler.note_change(name)

    def close(self) -> None:
        with self._name_freed:
            self._closed.set()
            self._name_freed.wait_for(lambda: not self._busy_names)
        self._scheduler.close()
        self._directory.close()

    def get(self, name: str) -> Index:
        entry = self._entries.get(name)
        if isinstance(entry, Index):
            return entry
        if entry is None:
            raise _not_found(name)
        raise UnavailableError(f"index {name} is out of service: {entry.detail}", entry.code)

    def indexes(self) -> list[Index]:
        """Those in service."""
        return [entry for entry in self._entries.copy().values() if isinstance(entry, Index)]

    def descriptions(self) -> list[dict[str, Any]]:
        """An index that is out of service has only `name` and `error`."""
        return [_description(name, entry) for name, entry in sorted(self._entries.copy().items())]

    def create(self, new: NewIndex, first: Write | None = None) -> Index:
        settings, first = Settings.create(new), first or Write()
        with self._claimed(new.name):
            self._check_is_free(new.name, "")
            with self._becoming_index(State(settings)) as store:
                if change := writes.resolve_write(first, store.view, store.view.state):
                    with store.admitting(*first.size):
                        store.apply(change)
            return self.get(new.name)

    def restore(self, name: str, file: Path, replace: bool, shards: int | None = None) -> Index:
        """Without `shards` the snapshot's own number holds, or 1 if there is no cluster."""
        with self._claimed(name):
            self.check_restore(name, replace, shards)
            shards = 1 if shards is None and not self._has_cluster else shards
            with explained_failures(), self._directory.disk.read(file) as upload, self.budget.working() as held:
                snapshot, text_bytes = untrusted_snapshots.checked(upload, name, shards, held)
                with self._becoming_index(snapshot.state) as store, store.admitting(snapshot.size, text_bytes):
                    store.load(snapshot.chunks, snapshot.size, [])
                    snapshot.finish()
            return self.get(name)

    def configure(self, name: str, changes: IndexChanges) -> Index:
        """Change settings, all or none. Reads and writes go on, also while the points move to other shards."""
        index, others = self.get(name), Changes(**changes.model_dump(include=set(Changes.model_fields)))
        settings = index.view.state.settings
        if changes.shards is None or changes.shards == settings.shards:
            index.configure(others)
        else:
            settings.changed(others)  # Refuses before any work.
            self._reshard(index, changes.shards, others)
        return index

    def check_restore(self, name: str, replace: bool, shards: int | None) -> None:
        """Refuse what is wrong whatever the snapshot holds."""
        if not replace:
            self._check_is_free(name, "; ask for replace to swap it for the snapshot")
        self.check_shards(parse_new_index({"name": name, "dimension": 1, "shards": shards}).shards or 1)

    def check_shards(self, shards: int) -> None:
        if shards > 1 and not self._has_cluster:
            problem = f"{shards} shards need a cluster: start the server with --cluster RAY_ADDRESS"
            raise InvalidInputError(problem, "no_cluster")

    def drop(self, name: str) -> None:
        with self._claimed(name), self._directory.scratch_path() as trash:
            if name not in self._entries:
                raise _not_found(name)
            with self._retiring(name, _not_found(name)):
                self._directory.withdraw(name, trash)
                del self._entries[name]
        self._directory.reserve.fit()

    def require_memory(self, size: int) -> None:
        """Refuse work that needs more bytes than are free."""
        self.budget.require(size)

    @contextmanager
    def scratch_file(self) -> Iterator[Path]:
        """An empty private file in the data directory, removed at the end."""
        with self._directory.scratch_path() as path:
            with explained_failures():
                self._directory.disk.write(path, ())
            yield path

    def _new_store(self, state: State) -> Store:
        self.check_shards(state.settings.shards)
        store = self._make_store(state)
        store.charge_to(self.budget)
        return store

    def _loaded(self, name: str) -> Index | KnndError:
        try:
            files = self._files(self._directory.folder(name))
            index = Index.load(files, self._new_store, self._scheduler, len(self._entries) > _MANY_INDEXES)
        except Exception as error:
            logger.error("index %s is out of service: %s", name, error, exc_info=not isinstance(error, KnndError))
            if isinstance(error, KnndError):
                return copy.copy(error)  # Without its traceback, which holds on to the points.
            return UnavailableError(f"it could not be loaded ({type(error).__name__}); see the server's log")
        self._directory.remove_superseded(name)
        return index

    @contextmanager
    def _becoming_index(self, state: State) -> Iterator[Store]:
        """Hand out a store to fill. If that succeeds, it takes its name on disk and here, in one step."""
        name = state.settings.name
        if state.settings.shards == 1 and name not in self._entries:
            self.budget.admit_index()
        with self._staging(state) as (store, files):
            yield store
            files.create(store.view)
            index = Index(store, files, self._scheduler)
            store.start()
            with self._retiring(name, UnavailableError(f"index {name} was just replaced; try again", "replaced")):
                files.move(self._directory.publish(name, files.folder))
                self._entries[name] = index
        self._directory.remove_superseded(name)
        self._scheduler.note_change(name)

    def _reshard(self, index: Index, shards: int, others: Changes) -> None:
        """The name is claimed only for the switch, so a drop or a restore need not wait, and ends this."""

        def check() -> None:
            cancellation.check()
            index.check_in_service()
            if index.files is not source:
                raise ConflictError("another request has changed the shards meanwhile", "resharded")

        source = index.files
        with source.log.untrimmed():
            view = index.view
            name = view.state.settings.name
            try:
                with self._staging(resharding.resharded(view.state, shards)) as (store, files):
                    moving = resharding.Copy(source, view, store, files, check)
                    moving.catch_up()
                    with self._claimed(name), self._retiring(name, _not_found(name)):
                        check()
                        moving.finish(others)
                        files.move(self._directory.publish(name, files.folder))
                        index.switch_to(store, files)
            except UnavailableError:
                check()  # A log that was closed meanwhile is not damaged.
                raise
        with suppress(UnavailableError), self._claimed(name):
            self._directory.remove_superseded(name)
        self._scheduler.note_change(name)

    @contextmanager
    def _staging(self, state: State) -> Iterator[tuple[Store, IndexFiles]]:
        """A new store, and files for it in the scratch space. Both are discarded if the block fails."""
        with self._directory.scratch_path() as staged:
            store, files = self._new_store(state), self._files(staged)
            try:
                with explained_failures():
                    yield store, files
            except BaseException as error:
                store.close()
                files.close()
                if isinstance(error, OutOfSpaceError) and is_full(error):
                    self._scheduler.free_disk()
                raise

    def _files(self, folder: Path) -> IndexFiles:
        return IndexFiles(self._directory.disk, folder, self._directory.reserve)

    @contextmanager
    def _retiring(self, name: str, refusal: KnndError) -> Iterator[None]:
        """Keep any index of that name still while its folder is moved aside, and end it unless that fails."""
        old = self._entries.get(name)
        with old.paused() if isinstance(old, Index) else nullcontext(), explained_failures():
            try:
                yield
            except UncertainMoveError as error:
                # A write that was acknowledged now might go to the folder that a restart discards.
                refusal = self._entries[name] = copy.copy(error)
                raise
            finally:
                if isinstance(old, Index) and self._entries.get(name) is not old:
                    old.retire(refusal)

    @contextmanager
    def _claimed(self, name: str) -> Iterator[None]:
        """One load, create, restore or drop at a time for each name."""
        with self._name_freed:
            self._name_freed.wait_for(lambda: name not in self._busy_names)
            if self._closed.is_set():
                raise UnavailableError("the server is stopping", "stopping")
            self._busy_names.add(name)
        try:
            yield
        finally:
            with self._name_freed:
                self._busy_names.remove(name)
                self._name_freed.notify_all()

    def _check_is_free(self, name: str, advice: str) -> None:
        if name in self._entries:
            raise ConflictError(f"an index named {name} exists already{advice}", "index_exists")


def _description(name: str, entry: Index | KnndError) -> dict[str, Any]:
    try:
        return entry.describe() if isinstance(entry, Index) else {"name": name, "error": entry.detail}
    except UnavailableError as error:  # Only a lost shard could count its points.
        return {"name": name, "error": error.detail}


def _not_found(name: str) -> NotFoundError:
    return NotFoundError(f"there is no index named {name[:80]}", "index_not_found")
