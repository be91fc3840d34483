"""Snapshots go out and come back. Those that a write would not have produced are refused, checksums or not."""

import io
import zipfile

import numpy as np
import pytest

from knnd.errors import ConflictError, InvalidInputError, OutOfSpaceError, TooLargeError, UnavailableError
from knnd.model import limits
from knnd.model.settings import Changes
from knnd.resources.reservation import Reservation, WorkSpace
from knnd.storage.format import container, untrusted_snapshots
from knnd.store.filters.parser import parse_filter
from knnd.store.memory import table
from knnd.store.texts import Texts
from tests.index.catalogs import everything_after_a_kill, everything_in, exported, new, points_in, some_ids, writing


@pytest.fixture
def backup(catalog, tmp_path, monkeypatch):
    """A head and two chunks of two points."""
    index = catalog.create(new(), writing([[1, 2], [3, 4], [5, 6], [7, 8]], list("abcé"), labels=[1, 2, 3, 4]))
    with monkeypatch.context() as patch:
        patch.setattr(table.Table, "chunk_rows", 2)
        return exported(index, tmp_path / "backup")


def test_a_restored_index_equals_the_original(catalog, data_path, tmp_path):
    rng = np.random.default_rng(0)
    index = catalog.create(new(dtype="float32", metric="minkowski", p=3.0, features=["x", "y"]))
    metadata = [{"n": n, "text": "é\n" * (n % 50)} if n % 3 else {} for n in range(5_000)]
    index.write(writing(rng.random((5_000, 2)), rng.permutation(5_000).tolist(), metadata, column_types={"n": "text"}))
    index.configure(Changes(scale="standard"))
    index.delete(some_ids(4_999, 17), None)
    copy = catalog.restore("copy", exported(index, tmp_path / "backup"), replace=False)
    assert points_in(copy.view) == points_in(index.view)
    assert copy.view.state.settings == index.view.state.settings.model_copy(update={"name": "copy"})
    assert copy.view.state.column_types == {"n": "text"}
    assert copy.write(writing([[0, 0]])).ids.tolist() == [5_000]
    assert everything_after_a_kill(catalog, data_path) == everything_in(catalog)


def test_an_empty_index_can_be_restored(catalog, empty_index, tmp_path):
    assert catalog.restore("copy", exported(empty_index, tmp_path / "backup"), False).view.state.id_kind is None


def test_a_download_shows_the_moment_of_its_call(catalog, empty_index, tmp_path):
    empty_index.write(writing([[1, 1]]))
    download = empty_index.export()
    empty_index.write(writing([[2, 2]], [0]))
    catalog.drop("points")
    (tmp_path / "backup").write_bytes(b"".join(download))
    assert points_in(catalog.restore("points", tmp_path / "backup", False).view) == [(0, [1, 1], {})]


def test_replacing_has_to_be_asked_for_and_ends_the_old_index(catalog, backup):
    old = catalog.get("points")
    old.delete(some_ids("a"), None)
    with pytest.raises(ConflictError):
        catalog.restore("points", backup, replace=False)
    assert catalog.restore("points", backup, replace=True).view.count() == 4
    with pytest.raises(UnavailableError, match="replaced"):
        old.write(writing([[0, 0]], ["lost"]))


def assert_refused(catalog, data_path, file, message, error=InvalidInputError):
    before, files = everything_in(catalog), set(data_path.rglob("*"))
    with pytest.raises(error, match=message):
        catalog.restore("points", file, replace=True)
    assert everything_in(catalog) == before
    assert set(data_path.rglob("*")) == files


def test_a_truncated_flipped_or_foreign_file_changes_nothing(catalog, data_path, backup):
    whole, archive = backup.read_bytes(), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("snapshot", whole)
    cut = [whole[:length] for length in (*range(0, len(whole), 37), len(whole) - 1)]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, len(whole), 41)]
    headless = b"".join(container.encode(b"snap", []))
    for content in (*cut, *flipped, whole * 2, headless, b"x,y\n1,2\n", archive.getvalue()):
        backup.write_bytes(content)
        assert_refused(catalog, data_path, backup, "the snapshot ")


def test_an_oversized_file_changes_nothing(catalog, data_path, backup, monkeypatch):
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 500)
    assert_refused(catalog, data_path, backup, "the limit is 500", TooLargeError)


@pytest.mark.parametrize("name", ["../up", "", "x" * 65])
def test_the_name_is_checked(catalog, backup, name):
    with pytest.raises(InvalidInputError, match="name"):
        catalog.restore(name, backup, replace=False)


def texts(name, *values):
    column = Texts.of(values)
    return {name: column.data, f"{name}.offsets": column.offsets}


def forge(path, head=(), settings=(), arrays=()):
    """Alter the head or the last chunk, with checksums that fit."""
    content = list(container.decode(b"snap", io.BytesIO(path.read_bytes())))
    content[0].fields["settings"].update(settings)
    content[0].fields.update(head)
    content[-1].arrays.update(arrays)
    path.write_bytes(b"".join(container.encode(b"snap", content)))
    return path


@pytest.mark.parametrize(
    ("forgery", "message"),
    [
        ({"head": {"count": 3}}, "more than the 3 points"),
        ({"head": {"count": 5}}, "holds 4 of the 5"),
        ({"head": {"count": 10**15}}, "cut short"),
        ({"head": {"count": -1}}, "count"),
        ({"head": {"id_kind": "integer"}}, "wrong kind"),
        ({"head": {"id_kind": None}}, "which kind of id"),
        ({"head": {"column_types": [1]}}, "column_types"),
        ({"settings": {"dimension": 3}}, "3 dimensions"),
        ({"settings": {"dimension": 0}}, "dimension"),
        ({"settings": {"leaf_size": -1}}, "leaf_size"),
        ({"settings": {"metric": "minkowski"}}, "needs p"),
        ({"settings": {"scale": "standard"}}, "disagree"),
        ({"settings": {"divisors": [1.0, 1.0]}}, "disagree"),
        ({"settings": {"scale": "standard", "divisors": [1.0]}}, "has 1 values"),
        ({"settings": {"scale": "standard", "divisors": [0.0, 1.0]}}, "scale"),
        ({"settings": {"scale": "standard", "divisors": [1e-200, 1.0]}}, "once scaled"),
        ({"arrays": {"vectors": np.array([[0, 0], [0, np.inf]])}}, r"from point 2, vectors\[1\]"),
        ({"arrays": {"vectors": np.zeros((2, 2), np.float32)}}, "wrong kind"),
        ({"arrays": {"vectors": np.zeros((1, 2))}}, "differ in length"),
        ({"arrays": {"extra": np.zeros(1)}}, "wrong kind"),
        ({"arrays": {"ids.offsets": np.array([0, 1 << 40, 3])}}, "offsets"),
        ({"arrays": {"ids.offsets": np.array([-1, 1, 3])}}, "offsets"),
        ({"arrays": {"metadata.offsets": np.array([0, 11, 23])}}, "offsets"),
        ({"arrays": texts("ids", b"x", b"a")}, "'a' twice"),
        ({"arrays": texts("ids", b"x", b"")}, "has 0 bytes"),
        ({"arrays": texts("ids", b"x", b"y" * 513)}, "has 513 bytes"),
        ({"arrays": texts("ids", b"x", b"\xff")}, "not UTF-8"),
        ({"arrays": texts("ids", b"x\xc3", b"\xa9")}, "not UTF-8"),
        ({"arrays": texts("metadata", b"{}", b'{"a":"')}, "not JSON"),
        ({"arrays": texts("metadata", b"{}", b'{"a":NaN}')}, "not JSON"),
        ({"arrays": texts("metadata", b"{}", b"[]")}, "one JSON object"),
        ({"arrays": texts("metadata", b"{}", b"{},{}")}, "one JSON object"),
        ({"arrays": texts("metadata", b"{}", b'{"a":' * 17 + b"1" + b"}" * 17)}, "levels"),
        ({"arrays": texts("metadata", b"{}", b'{"a":"%s"}' % (b"x" * 70_000))}, "the limit is"),
        ({"arrays": texts("metadata", b"{}", b'{"a":"%s"}' % (b"x" * 700_000))}, "more than 65536 bytes"),
    ],
)
def test_what_a_write_would_refuse_is_refused(catalog, data_path, backup, forgery, message):
    assert_refused(catalog, data_path, forge(backup, **forgery), message)


def test_an_id_counter_that_would_overwrite_points_is_refused(catalog, data_path, empty_index, tmp_path):
    empty_index.write(writing([[0, 0]], [5]))
    forged = forge(exported(empty_index, tmp_path / "backup"), head={"next_id": 5})
    assert_refused(catalog, data_path, forged, "give to a new point again")


def test_metadata_in_another_spelling_is_found_by_filters(catalog, backup):
    forge(backup, arrays=texts("metadata", b' { "\\u0061" : 1, "a" : 2 } ', b"{ }"))
    assert catalog.restore("copy", backup, False).view.count(parse_filter({"a": 2})) == 1


def read_within(path, held):
    with path.open("rb") as file:
        snapshot, _ = untrusted_snapshots.checked(file, "copy", None, held)
        return list(snapshot.chunks)


def test_a_large_section_takes_work_space_and_is_checked_in_parts(catalog, tmp_path, monkeypatch):
    ids = [f"point {n}" for n in range(200)]
    index = catalog.create(new(), writing(np.zeros((200, 2)), ids, [{"text": "x" * 60_000}] * 200))
    monkeypatch.setattr(type(index.view), "chunks", lambda view: [view.page(None, 200)])
    file = exported(index, tmp_path / "backup")
    parts = read_within(file, Reservation(WorkSpace(32 << 20), 0))
    assert [id_ for part in parts for id_ in part.ids.tolist()] == sorted(ids)
    assert max(part.metadata.nbytes for part in parts) < 5 << 20
    with pytest.raises(OutOfSpaceError):
        read_within(file, Reservation(WorkSpace(10 << 20), 0))


def test_a_header_that_would_fill_memory_is_not_parsed(backup):
    forge(backup, head={"padding": [[]] * 1_000_000})
    with pytest.raises(OutOfSpaceError):
        read_within(backup, Reservation(WorkSpace(32 << 20), 0))


def test_metadata_that_outgrows_its_file_is_refused(catalog, data_path, tmp_path):
    index = catalog.create(new(), writing(np.zeros((200, 2)), metadata=[{"a": 1}] * 200))
    short = b'{"a":[' + b",".join([b"1e15"] * 3_000) + b"]}"
    forged = forge(exported(index, tmp_path / "backup"), arrays=texts("metadata", *[short] * 200))
    assert_refused(catalog, data_path, forged, "knnd did not write")
