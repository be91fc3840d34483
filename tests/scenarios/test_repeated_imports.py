"""An import with an idempotency key is stored once."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import knnd
from knnd.cli import run
from knnd.errors import ConflictError, InvalidInputError


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "pets.csv").write_text("x,y,label\n1,2,cat\n3,,cat\n5,6,dog\n")
    return path


def facts(answer):
    return {name: value for name, value in answer.items() if name not in ("classes", "notes")}


def test_a_repeat_gets_the_first_counts_and_changes_nothing(door, file):
    modes = {"makes": None, "adds": "append", "replaces": "replace", "adds again": "append"}

    def send(key):
        return door.import_file("pets", file, missing="skip", mode=modes[key], idempotency_key=key)

    first = {key: send(key) for key in modes}
    assert [answer["count"] for answer in first.values()] == [2, 4, 2, 4]
    sequence = door.describe("pets")["sequence"]
    for key in modes:
        assert facts(repeat := send(key)) == facts(first[key])
        assert "nothing was changed" in repeat["notes"][0]
    assert door.describe("pets")["sequence"] == sequence


def test_another_file_or_option_is_refused_and_a_refusal_spares_the_key(door, file):
    frame = pd.DataFrame({"x": [1.5], "y": [2.5]})
    door.import_frame("pets", frame)
    with pytest.raises(ConflictError):
        door.import_frame("pets", frame, idempotency_key="k")
    assert [door.import_frame("pets", frame, mode="append", idempotency_key="k")["count"] for _ in range(2)] == [2, 2]
    for other, mode in ((frame + 1, "append"), (frame, "replace")):
        with pytest.raises(InvalidInputError, match="another request"):
            door.import_frame("pets", other, mode=mode, idempotency_key="k")
    assert door.describe("pets")["count"] == 2


@pytest.mark.parametrize("mode", [None, "append"])
def test_repeats_that_arrive_together_are_stored_once(own_server, file, mode):
    with knnd.Client(own_server.url, chunk_bytes=10) as client, ThreadPoolExecutor(4) as threads:

        def send(key):
            return facts(client.import_file("twins", file, missing="skip", mode=mode, idempotency_key=key))

        for key, count in (("makes", 2), ("adds", 4))[: 2 if mode else 1]:
            answers = [*threads.map(send, [key] * 4), send(key)]
            assert answers == [answers[0]] * 5
            assert client.describe("twins")["count"] == count
        client.drop("twins")


def test_the_command_remembers_its_key_in_a_data_directory(file, tmp_path):
    command = ["import", "pets", str(file), "--missing", "skip", "--mode", "append", "--data-dir", str(tmp_path / "d")]
    assert [run([*command, "--idempotency-key", key]) for key in "aabab"] == [0] * 5
    with knnd.open(tmp_path / "d") as db:
        assert db.describe("pets")["count"] == 4


def test_a_repeat_does_not_make_an_index_anew_again(door, file):
    door.create("pets", 5)
    first = door.import_file("pets", file, missing="skip", mode="recreate", idempotency_key="k")
    door.write("pets", [[7, 8]])
    assert facts(door.import_file("pets", file, missing="skip", mode="recreate", idempotency_key="k")) == facts(first)
    assert door.describe("pets")["count"] == 3
