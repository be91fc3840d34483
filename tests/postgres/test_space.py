"""The tables stay small: logs are trimmed by their readers' positions, and writers that outrun that are slowed."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from knnd.engine.snapshots.policy import FOR_TABLES
from tests.index.catalogs import new, points_in, writing
from tests.postgres.in_process import current, databases
from tests.waiting import eventually

POINTS, DIMENSION, STEP = 4_000, 128, 100
ROWS = "SELECT (SELECT coalesce(sum(length(record)), 0) FROM knnd_log) + (SELECT sum(length(data)) FROM knnd_parts)"


@pytest.fixture
def small_limits(postgres, monkeypatch):
    """Limits in proportion to an index of 4 MB. However slow the machine, no writer runs out of patience."""
    from knnd.storage.postgres import journal, sweeper

    monkeypatch.setattr(journal, "_LEAST_LOG_BYTES", 0)
    monkeypatch.setattr(journal, "_SLOWED_BYTES_A_SECOND", 1)
    monkeypatch.setattr(journal, "_LONGEST_WAIT", math.inf)
    monkeypatch.setattr(sweeper, "_HASTE_BYTES", 1 << 20)


def points(first, count):
    return writing(
        np.random.default_rng(first).random((count, DIMENSION)), (np.arange(first, first + count) % POINTS).tolist()
    )


def replace(database, writes):
    for write in range(writes):
        current(database).write(points(POINTS + write * STEP, STEP))
        yield


def test_the_rows_stay_under_three_times_the_live_data_at_full_speed(postgres, small_limits):
    name = postgres.new_database()
    with databases(postgres.url(name), 2, policy=FOR_TABLES) as (first, second):
        live = len(b"".join(first.create(new(dimension=DIMENSION, algorithm="brute"), points(0, POINTS)).export()))
        sizes = [postgres.execute(ROWS, name)[0][0] for _ in replace(first, 2 * POINTS // STEP)]
        assert points_in(current(second).view) == points_in(current(first).view)
    assert max(sizes) < 3 * live


def test_a_reader_holds_the_log_and_then_the_writers(postgres, small_limits, caplog):
    with databases(postgres.url(postgres.new_database()), 2, policy=FOR_TABLES) as (first, second):
        written = first.create(new(dimension=DIMENSION, algorithm="brute"), points(0, POINTS))
        with ThreadPoolExecutor(1) as thread:
            with current(second).paused():  # It sees that it is behind, and cannot catch up.
                written.write(points(0, 1))
                eventually(lambda: second.follower._lanes)
                writer = thread.submit(list, replace(first, POINTS // STEP))
                # It is held at the 18th change, or later if the snapshot has a search structure.
                eventually(lambda: written.sequence > 15 and written.journal.saved.snapshot_sequence > 1)
                time.sleep(2.5)  # Longer than a log is kept for a reader that has told no position.
                assert not writer.done()
            writer.result()
        assert current(second).sequence == written.sequence
    assert "cannot follow its log" not in caplog.text


def test_a_small_write_gets_through_while_no_snapshot_is_taken(postgres, monkeypatch):
    monkeypatch.setattr("knnd.storage.postgres.journal._LEAST_LOG_BYTES", 0)
    with databases(postgres.url(postgres.new_database()), 1) as [database]:
        index = database.create(new(dimension=DIMENSION))
        index.write(points(0, STEP))
        assert index.write(points(STEP, 1)).count == STEP + 1


def test_a_snapshot_is_kept_if_the_next_commit_is_under_way_when_it_ends(postgres, monkeypatch):
    from knnd.storage.postgres import files

    def write_and_begin_a_commit(*arguments):
        file = write_file(*arguments)
        thread.submit(index.write, points(1, 1))
        eventually(lambda: postgres.execute("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        return file

    name, write_file = postgres.new_database(), files.write
    with databases(postgres.url(name), 1) as [database], ThreadPoolExecutor(1) as thread:
        index = database.create(new(dimension=DIMENSION))
        index.write(points(0, 1))
        postgres.execute("ALTER TABLE knnd_log ADD CHECK (pg_sleep(0.5) IS NOT NULL) NOT VALID", name)
        with monkeypatch.context() as patch:
            patch.setattr(files, "write", write_and_begin_a_commit)
            index.snapshot()
        assert index.journal.saved.snapshot_sequence == 1


def test_a_snapshot_that_meets_a_drop_on_another_server_is_no_error(postgres, monkeypatch, caplog):
    from knnd.storage.postgres import files

    def write_and_drop(*arguments):
        file = write_file(*arguments)
        current(second)
        second.drop("points")
        return file

    write_file = files.write
    with databases(postgres.url(postgres.new_database()), 2) as [first, second]:
        index = first.create(new(dimension=DIMENSION), points(0, 2))
        index.write(points(0, 1))
        monkeypatch.setattr(files, "write", write_and_drop)
        assert not index.drop_dead_points()
    assert "took no snapshot" not in caplog.text


def test_a_snapshot_that_the_database_did_not_keep_is_logged(postgres, monkeypatch, caplog):
    from knnd.storage.postgres import files

    def write_and_lose(*arguments):
        file = write_file(*arguments)
        postgres.execute(f"DELETE FROM knnd_files WHERE id = {file.id}", name)
        return file

    name, write_file = postgres.new_database(), files.write
    with databases(postgres.url(name), 1) as [database]:
        index = database.create(new(dimension=DIMENSION), points(0, 2))
        index.write(points(0, 1))
        monkeypatch.setattr(files, "write", write_and_lose)
        assert not index.drop_dead_points()
        assert "took no snapshot" in caplog.text


@pytest.mark.parametrize("planned_for", [0, 3_000])
def test_a_survey_does_not_read_through_the_log(postgres, planned_for):
    from knnd.storage.postgres import surveys

    def rows_read():
        connection.run("SELECT pg_stat_force_next_flush()")
        counts = "SELECT idx_tup_fetch + seq_tup_read FROM pg_stat_user_tables WHERE relname = 'knnd_log'"
        return connection.run(counts)[0][0]

    name = postgres.new_database()
    fill = "INSERT INTO knnd_log SELECT id, generate_series({}, {}), 0, 0, 0, 1, NULL, '' FROM knnd_journals"
    with databases(postgres.url(name), 1) as [database]:
        identity = database.create(new()).journal.identity
        with closing(database._catalog._link.lend(surveys.STATEMENT)) as connection:
            connection.run(fill.format(1, planned_for))
            connection.run("VACUUM ANALYZE")
            connection.ask(surveys.STATEMENT, values := (b"{%d}" % identity, b"{4998}"))
            connection.run(fill.format(planned_for + 1, 5_000))
            before = rows_read()
            assert connection.ask(surveys.STATEMENT, values).ntuples == 4
            assert rows_read() - before == 2
