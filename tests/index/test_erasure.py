"""After a snapshot, no file holds a deleted or replaced value."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from knnd.search import build
from knnd.search.protocol import Tuning
from knnd.search.quantized.scan import QuantizedScan
from knnd.search.space import Space
from knnd.storage.format import container
from tests.index.catalogs import everything_after_a_kill, everything_in, file_of, new, opened, some_ids, writing


def stored_bytes(path):
    return b"".join(file.read_bytes() for file in path.rglob("*") if file.is_file())


def secrets(ids, padding=0):
    ids = list(ids)
    texts = [{"text": f"secret-{id:04}-" + "x" * padding} for id in ids]
    return writing([[id + 0.123456789, 0] for id in ids], ids, texts)


def readable(path, ids):
    content = stored_bytes(path)
    return [id for id in ids if b"secret-%04d-" % id in content or np.float64(id + 0.123456789).tobytes() in content]


@pytest.mark.parametrize("padding", [0, 5_000, 30_000], ids=["in pages", "in overflow pages", "in change files"])
def test_deleted_and_replaced_values_are_gone(catalog, data_path, padding):
    index = catalog.create(new())
    for start in range(0, 500, 50):
        index.write(secrets(range(start, start + 50), padding))
    index.delete(some_ids(*range(0, 500, 2)), None)
    index.write(writing([[0, 0]], [499], [{}]))
    index.snapshot()
    assert readable(data_path, [*range(0, 500, 26), 498, 497, 499]) == [497]
    assert everything_after_a_kill(catalog, data_path) == everything_in(catalog)


def test_traces_in_the_free_space_of_an_older_log_are_gone(data_path):
    with opened(data_path) as catalog:
        catalog.create(new())
    with closing(sqlite3.connect(file_of(data_path, "points", "log.sqlite"))) as database:
        database.executescript(
            "PRAGMA secure_delete = OFF; INSERT INTO log VALUES (1, 1, 'secret-0001-'); DELETE FROM log"
        )
    with opened(data_path) as catalog:
        assert readable(data_path, [1]) == [1]
        catalog.get("points").snapshot()
        assert readable(data_path, [1]) == []


def test_what_a_reader_of_the_log_held_back_goes_when_it_has_finished(catalog, data_path):
    (index := catalog.create(new())).write(secrets([1, 2]))
    with index.journal.replay():
        index.delete(some_ids(1), None)
        index.snapshot()
    assert readable(data_path, [1, 2]) == [2]


def test_a_saved_tree_holds_no_deleted_point(catalog, data_path):
    vectors = np.random.default_rng(0).random((3_000, 2))
    index = catalog.create(new(algorithm="kd_tree"), writing([*vectors, [9, 9]]))

    def farthest_saved():
        index.snapshot()
        for path in data_path.rglob("structures-*"):
            with path.open("rb") as file:
                _, (_, arrays) = container.decode(b"srch", file)
            return np.nanmax(arrays["points"][np.isfinite(arrays["points"])]) / arrays["scale"] + arrays["centre"].max()
        return 0

    index.wait_until_built()
    assert farthest_saved() > 5
    index.delete(some_ids(3_000), None)
    assert farthest_saved() < 5


@pytest.mark.parametrize("is_graph", [False, True], ids=["scan", "graph"])
def test_saved_codes_hold_none_of_a_removed_point(is_graph):
    space, rows = Space(96, "euclidean", "float32"), np.arange(1_000)
    vectors = np.random.default_rng(0).random((1_000, 96), np.float32)
    if is_graph:
        structure = build.best(space, Tuning("hnsw", 0.9), vectors, rows, None, lambda: False)
    else:
        structure = QuantizedScan.build(space, vectors, rows, with_4bit=True)
    scan, is_kept = structure.scan if is_graph else structure, rows % 20 > 0
    saved = structure.renumbered(np.where(is_kept, is_kept.cumsum() - 1, -1)).arrays()
    content = b"".join(array.tobytes() for array in saved.values())
    assert bool(saved) == is_graph
    for codes in filter(None, (scan.codes8, scan.codes4)):
        assert not any(row.tobytes() in content for row in codes.values[~is_kept[scan.rows]])
