"""Opening catalogs, and writing and reading them in plain Python values."""

import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from knnd.engine.database import Database
from knnd.engine.idempotency import Attempt
from knnd.engine.snapshots.policy import SnapshotPolicy
from knnd.engine.writes import Write
from knnd.errors import UnavailableError
from knnd.model.settings import NewIndex
from knnd.store import metadata as metadata_texts
from knnd.store.id_rules import parse_ids
from tests.storage.disks import WatchedDisk

NEVER = SnapshotPolicy(poll_seconds=3600)


class SetClock:
    """Stands in for `clock.now`, and moves only when told to."""

    time = 2e9

    def __call__(self):
        return self.time


def attempt(key, body=b""):
    return Attempt.of(key, "write", "", body)


def opened(path, **options):
    catalog = Database(path, **{"disk": WatchedDisk(), "policy": NEVER, **options})
    catalog.load()
    return closing(catalog)


def new(name="points", dimension=2, **settings):
    return NewIndex(name=name, dimension=dimension, **settings)


def some_ids(*values):
    return parse_ids(values, None)


def writing(vectors=None, ids=None, metadata=None, **rest):
    return Write(
        None if ids is None else some_ids(*ids),
        None if vectors is None else np.array(vectors, np.float64),
        None if metadata is None else metadata_texts.encode(metadata),
        **rest,
    )


def points_in(view):
    """(id, vector, metadata), oldest first."""
    columns = ((chunk.ids.tolist(), chunk.vectors.tolist(), chunk.metadata.parsed()) for chunk in view.chunks())
    return [point for chunk in columns for point in zip(*chunk, strict=True)]


def expiries_in(view):
    """The time of each point that has one."""
    pairs = (zip(chunk.ids.tolist(), chunk.lifetimes[:, 0].tolist(), strict=False) for chunk in view.chunks())
    return {point_id: time for chunk in pairs for point_id, time in chunk if time < np.inf}


def receipts_in(view):
    runs = view.state.receipts.as_runs(view.count())
    return {key: row for run in runs for key, *row in zip(run.keys, run.sizes, run.records.to_bytes(), strict=True)}


def everything_in(catalog):
    """For each index its settings, id counter, points, expiries and receipts, or why it is out of service."""
    found = {}
    for name in (description["name"] for description in catalog.descriptions()):
        try:
            view = catalog.get(name).view
            found[name] = (
                view.state.settings,
                view.state.next_id,
                points_in(view),
                expiries_in(view),
                receipts_in(view),
            )
        except UnavailableError as error:
            found[name] = error.detail
    return found


def copy_as_if_killed(catalog, source, target):
    with ExitStack() as stack:
        for index in catalog.indexes():
            stack.enter_context(index.paused())
        return shutil.copytree(source, target)


def everything_after_a_kill(catalog, path):
    with (
        tempfile.TemporaryDirectory() as folder,
        opened(copy_as_if_killed(catalog, path, Path(folder, "copy"))) as copy,
    ):
        return everything_in(copy)


def exported(index, path):
    path.write_bytes(b"".join(index.export()))
    return path


def file_of(path, name, pattern):
    [file] = path.glob(f"indexes/{name.encode().hex()}.*/{pattern}")
    return file
