"""Aliases, and backups of everything."""

import threading

import pytest

import knnd
from knnd import cli
from knnd.errors import ConflictError, InvalidInputError, NotFoundError


@pytest.fixture
def versions(door):
    for name, label in (("docs-1", "old"), ("docs-2", "new")):
        door.create(name, 1)
        door.write(name, [[0]], labels=[label])
    assert door.set_alias("docs", "docs-1") == {"alias": "docs", "index": "docs-1"}
    yield
    for alias in door.aliases():
        door.remove_alias(alias["alias"])


def test_an_alias_stands_for_its_index_until_it_is_switched(door, versions):
    assert door.describe("docs")["name"] == "docs-1"
    assert door.write("docs", [[5]])["count"] == 2
    assert door.configure("docs", k=1)["k"] == 1
    door.set_alias("docs", "docs-2")
    assert door.classify("docs", [0])["label"] == "new"
    assert door.aliases() == [{"alias": "docs", "index": "docs-2"}]
    assert [index["count"] for index in door.indexes()] == [2, 1]
    door.drop("docs-1")
    door.remove_alias("docs")
    with pytest.raises(NotFoundError):
        door.describe("docs")


def test_aliases_and_indexes_share_one_set_of_names(door, versions):
    for name in ("docs", "docs-1"):
        with pytest.raises(ConflictError, match="alias docs stands for docs-1"):
            door.drop(name)
    with pytest.raises(ConflictError, match="is an alias"):
        door.create("docs", 1)
    with pytest.raises(ConflictError, match="name of an index"):
        door.set_alias("docs-2", "docs-1")
    with pytest.raises(NotFoundError):
        door.set_alias("more", "docs-3")
    with pytest.raises(NotFoundError):
        door.remove_alias("more")
    with pytest.raises(InvalidInputError):
        door.set_alias("no good", "docs-1")
    assert door.set_alias("more", "docs")["index"] == "docs-1"


def test_a_backup_of_everything_is_restored_whole_or_refused(door, versions, tmp_path):
    file = tmp_path / "all.zip"
    assert door.tested.backup_all(file) == {"indexes": ["docs-1", "docs-2"], "aliases": 1, "keys": 0}
    door.write("docs", [[5]])
    door.set_alias("docs", "docs-2")
    with pytest.raises(ConflictError, match="replace"):
        door.restore_all(file)
    damaged = tmp_path / "damaged.zip"
    damaged.write_bytes(file.read_bytes().replace(b'"new"', b'"now"'))
    with pytest.raises(InvalidInputError, match="damaged"):
        door.restore_all(damaged, replace=True)
    assert door.describe("docs-1")["count"] == 2
    door.restore_all(file, replace=True)
    assert (door.describe("docs")["name"], door.describe("docs")["count"]) == ("docs-1", 1)


def test_readers_always_find_an_index_while_an_alias_is_switched(own_server):
    with knnd.Client(own_server.url, retries=0) as client:
        stop, labels = threading.Event(), []

        def read():
            while not stop.is_set():
                try:
                    labels.append(client.classify("live", [0])["label"])
                except knnd.errors.KnndError as error:
                    labels.append(error)

        reader = threading.Thread(target=read)
        for number in range(10):
            client.create(f"live-{number}", 1)
            client.write(f"live-{number}", [[0]], labels=[number])
            client.set_alias("live", f"live-{number}")
            client.drop(f"live-{number - 1}") if number else reader.start()
        stop.set()
        reader.join()
        client.remove_alias("live")
        client.drop("live-9")
    assert set(map(type, labels)) == {int}
    assert labels == sorted(labels)


def test_the_commands_keep_aliases_and_keys_in_a_directory(tmp_path, capsys):
    def run(directory, *words):
        assert cli.run([*words, "--data-dir", str(tmp_path / directory)]) == 0
        return capsys.readouterr().out

    run("a", "create", "docs-1", "--dimension", "1")
    run("a", "alias", "set", "docs", "docs-1")
    assert run("a", "key", "create", "docs-*", "--access", "write").startswith("knnd_")
    assert "1 index, 1 alias and 1 key" in run("a", "backup", "--all", str(tmp_path / "all.zip"))
    run("b", "restore", "--all", str(tmp_path / "all.zip"))
    assert run("b", "alias", "list").split()[-2:] == ["docs", "docs-1"]
    id, access, pattern = run("b", "key", "list").split()[-3:]
    assert (access, pattern) == ("write", "docs-*")
    run("b", "key", "revoke", id)
    run("b", "alias", "remove", "docs")
    assert id not in run("b", "key", "list")
    assert "docs" not in run("b", "alias", "list")
