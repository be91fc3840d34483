"""Damage is reported by file name, never served, and confined to its index."""

import numpy as np
import pytest

from knnd.errors import ConflictError, UnavailableError
from tests.index.catalogs import copy_as_if_killed, exported, file_of, new, opened, points_in, writing
from tests.storage.disks import flip

MARK = np.float64(12345.678)


@pytest.fixture
def stored(tmp_path):
    with opened(tmp_path / "live") as catalog:
        catalog.create(new("healthy"), writing([[1, 1]]))
        index = catalog.create(new(), writing([[MARK, 0]]))
        index.write(writing([[MARK, 1]]))
        index.write(writing(np.full((70_000, 2), MARK)))
        exported(catalog.get("healthy"), tmp_path / "backup")
        return copy_as_if_killed(catalog, tmp_path / "live", tmp_path / "stored")


def flip_a_coordinate(path):
    flip(path, path.read_bytes().index(MARK.tobytes()))


DAMAGE = {
    "flipped": flip_a_coordinate,
    "cut short": lambda path: path.write_bytes(path.read_bytes()[: -5000 if path.suffix else -1]),
    "emptied": lambda path: path.write_bytes(b""),
    "overwritten": lambda path: path.write_bytes(b"something else entirely\n" * 100),
    "missing": lambda path: path.unlink(),
}


def files_of(folder):
    return {path: path.read_bytes() for path in folder.iterdir() if not path.name.endswith("-journal")}


@pytest.mark.parametrize("name", ["snapshot", "log.sqlite", "change-3"])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_damage_takes_one_index_out_of_service_and_deletes_nothing(stored, name, damage):
    damage(file := file_of(stored, "points", name))
    before = files_of(file.parent)
    with opened(stored) as catalog:
        with pytest.raises(UnavailableError, match=str(file.relative_to(stored))):
            catalog.get("points")
        assert name in catalog.descriptions()[1]["error"]
        assert catalog.ready
        assert catalog.get("healthy").write(writing([[2, 2]])).count == 2
        with pytest.raises(ConflictError):
            catalog.create(new())
    assert files_of(file.parent) == before


def test_a_damaged_index_can_be_replaced_or_dropped(stored):
    for name in ("points", "healthy"):
        flip(file_of(stored, name, "snapshot"), 50)
    with opened(stored) as catalog:
        assert not catalog.indexes()
        assert points_in(catalog.restore("points", stored.with_name("backup"), replace=True).view) == [(0, [1, 1], {})]
        catalog.drop("healthy")
    assert len(list(stored.glob("indexes/*"))) == 1


@pytest.mark.parametrize("name", ["snapshot", "log.sqlite"])
def test_a_file_from_an_earlier_time_is_noticed(stored, name):
    file = file_of(stored, "points", name)
    earlier = file.read_bytes()
    with opened(stored) as catalog:
        catalog.get("points").write(writing([[3, 3]]))
    file.write_bytes(earlier)
    with opened(stored) as catalog, pytest.raises(UnavailableError, match=r"log\.sqlite"):
        catalog.get("points")
