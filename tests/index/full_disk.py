"""Fills a small file system and deletes its way out. `test_full_disk` runs this where it can mount one."""

import shutil
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from knnd.errors import OutOfSpaceError
from knnd.storage.directory.disk import Disk
from knnd.store.filters.parser import parse_filter
from tests.index.catalogs import new, opened, some_ids, writing

BATCH = 200


def batch(number):
    ids = range(number * BATCH, (number + 1) * BATCH)
    return writing(np.ones((BATCH, 8)), [f"{id:0100}" for id in ids], [{"tenth": id % 10} for id in ids])


def fill(index, filler):
    """By writes first, and then to the last byte by another program. Returns the number of points."""
    with pytest.raises(OutOfSpaceError, match="disk is full"):
        for number in count():
            index.write(batch(number))
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while file.write(bytes(4096)):
            pass
    return index.view.count()


WAYS_OUT = {
    "most by ids": lambda index, size: index.delete(some_ids(*(f"{id:0100}" for id in range(size) if id % 10)), None),
    "most by filter": lambda index, size: index.delete(None, parse_filter({"tenth": {"$gt": 0}})),
    "a fifth by filter": lambda index, size: index.delete(None, parse_filter({"tenth": {"$lt": 2}})),
    "one at a time": lambda index, size: sum(index.delete(some_ids(f"{id:0100}"), None) for id in range(4 * BATCH)),
}


def delete_a_way_out(root, way_out, with_restart):
    data = root / "data"
    with opened(data, disk=Disk()) as catalog:
        other = catalog.create(new("other", 8))
        size = fill(index := catalog.create(new(dimension=8)), root / "filler")
        assert size > 5_000
        if not with_restart:
            deleted = way_out(index, size)
            other.write(batch(0))
    with opened(data, disk=Disk()) as catalog:
        if with_restart:
            deleted = way_out(catalog.get("points"), size)
            catalog.get("other").write(batch(0))
        assert deleted > 0
        assert [each["count"] for each in catalog.descriptions()] == [BATCH, size - deleted]
        if deleted > size / 2:
            assert shutil.disk_usage(root).free > shutil.disk_usage(root).total / 2


def drop_a_way_out(root):
    with opened(root / "data", disk=Disk()) as catalog:
        fill(catalog.create(new(dimension=8)), root / "filler")
        catalog.drop("points")
        (root / "filler").unlink()
        assert shutil.disk_usage(root).used < 50_000


def empty(root):
    shutil.rmtree(root / "data")
    (root / "filler").unlink(missing_ok=True)


if __name__ == "__main__":
    root = Path(sys.argv[1])
    for name, way_out in WAYS_OUT.items():
        for with_restart in (False, True):
            print(name, with_restart, flush=True)
            delete_a_way_out(root, way_out, with_restart)
            empty(root)
    drop_a_way_out(root)
