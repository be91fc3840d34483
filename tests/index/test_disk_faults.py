"""Each kind of change, with each of its disk steps failing in turn, and with the power lost before each step."""

import errno
import itertools
import random
import shutil
from contextlib import closing, suppress

import numpy as np
import pytest

from knnd.engine import expiry
from knnd.engine.conditions import Conditions
from knnd.engine.database import Database
from knnd.errors import OutOfSpaceError, UnavailableError
from knnd.model.settings import Changes
from knnd.storage.directory import log
from knnd.store.filters.parser import parse_filter
from tests.index.catalogs import (
    NEVER,
    attempt,
    copy_as_if_killed,
    everything_after_a_kill,
    everything_in,
    exported,
    new,
    opened,
    writing,
)
from tests.storage.disks import FailingDisk, PowerLosingDisk, write_tree

LARGE = writing(np.arange(200).reshape(100, 2))
RED = parse_filter({"label": "red"})
CONDITIONAL = writing(
    [[7, 7], [8, 8]],
    [1, 500],
    [{"a": 1}] * 2,
    merge=True,
    ttl=5,
    replacing=RED,
    conditions=Conditions("new", skip=True),
)
pytestmark = pytest.mark.usefixtures("set_clock")
ACTIONS = {
    "small write": lambda catalog, backup: catalog.get("points").write(writing([[7, 7], [8, 8]], [0, 500])),
    "large write": lambda catalog, backup: catalog.get("points").write(LARGE),
    "delete": lambda catalog, backup: catalog.get("points").delete(None, RED),
    "conditional write": lambda catalog, backup: catalog.get("points").write(CONDITIONAL, attempt=attempt("new")),
    "update": lambda catalog, backup: catalog.get("points").update(None, RED, {"a": 1}, attempt("new")),
    "configure": lambda catalog, backup: catalog.get("points").configure(Changes(scale="minmax")),
    "snapshot": lambda catalog, backup: catalog.get("points").snapshot(),
    "create": lambda catalog, backup: catalog.create(new("other"), writing([[1, 1]])),
    "replace": lambda catalog, backup: catalog.restore("points", backup, replace=True),
    "drop": lambda catalog, backup: catalog.drop("points"),
}
each_action = pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)


@pytest.fixture
def start(tmp_path, monkeypatch):
    """A directory with a snapshot, a small and a large change in the log, and an older backup beside it."""
    monkeypatch.setattr(log, "_LARGEST_ROW", 1_000)
    with opened(tmp_path / "live") as catalog:
        index = catalog.create(new(), writing([[1, 2], [3, 4]], labels=["red", "blue"]))
        exported(index, tmp_path / "backup")
        index.write(writing([[5, 6]], labels=["red"], ttl=60), attempt=attempt("old"))
        index.write(LARGE)
        return copy_as_if_killed(catalog, tmp_path / "live", tmp_path / "start")


def outcomes(start, action):
    with opened(shutil.copytree(start, start.with_name("trial"))) as catalog:
        before = everything_in(catalog)
        action(catalog, start.with_name("backup"))
        return before, everything_in(catalog)


@each_action
@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EIO], ids=["full", "broken"])
@pytest.mark.parametrize("lasting", [False, True], ids=["once", "lasting"])
def test_a_failed_step_leaves_all_or_nothing_and_later_writes_survive(start, action, code, lasting):
    before, after = outcomes(start, action)
    for steps in itertools.count():
        disk, path = FailingDisk(), shutil.copytree(start, start.with_name(f"failing-{steps}"))
        with opened(path, disk=disk) as catalog:
            if action is ACTIONS["snapshot"]:
                catalog.get("points").wait_until_built()  # So that there are structures to save.
            disk.fail(steps, code, lasting)
            try:
                action(catalog, start.with_name("backup"))
                served, possible = after, [after]
            except OutOfSpaceError:
                served, possible = before, [before]
            except UnavailableError as error:
                assert code == errno.EIO or "restart" in error.detail
                served, possible = (None if "restart" in error.detail else before), [before, after]
            assert served in (None, everything_in(catalog)), disk.failed
            disk.heal()
            assert everything_after_a_kill(catalog, path) in possible, disk.failed
            for index in catalog.indexes():
                index.write(writing([[9, 9]]))
            restarted = everything_after_a_kill(catalog, path)
            for name, live in everything_in(catalog).items():
                assert isinstance(live, str) or restarted[name] == live, disk.failed
        if not disk.failed:
            break
    assert steps >= 3


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EIO], ids=["full", "broken"])
def test_an_expired_point_stays_hidden_whichever_step_of_its_sweep_fails(start, set_clock, monkeypatch, code):
    monkeypatch.setattr(expiry.SWEEPER, "watch", lambda *_: None)
    set_clock.time += 61
    for steps in itertools.count():
        disk, path = FailingDisk(), shutil.copytree(start, start.with_name(f"failing-{steps}"))
        with opened(path, disk=disk) as catalog:
            index, hidden = catalog.get("points"), everything_in(catalog)["points"][:4]
            assert [point_id for point_id, *_ in hidden[2]] == [0, 1, *range(3, 103)]
            disk.fail(steps, code, lasting=True)
            with suppress(OutOfSpaceError, UnavailableError):
                index.expire()
            disk.heal()
            assert (
                everything_in(catalog)["points"][:4] == hidden == everything_after_a_kill(catalog, path)["points"][:4]
            )
            index.expire()
            set_clock.time -= 61
            assert everything_after_a_kill(catalog, path)["points"][:4] == hidden
            set_clock.time += 61
        if not disk.failed:
            break
    assert steps >= 3


def test_a_failed_step_while_loading_loses_nothing(start):
    before, _ = outcomes(start, lambda catalog, backup: None)
    for steps in itertools.count():
        disk, path = FailingDisk(), shutil.copytree(start, start.with_name(f"failing-{steps}"))
        with closing(Database(path, disk=disk, policy=NEVER)) as catalog:
            disk.fail(steps, errno.EIO, lasting=False)
            catalog.load()
            found = everything_in(catalog)
            assert found == before or "out of service" in found["points"]
            disk.heal()
        with opened(path) as catalog:
            assert everything_in(catalog) == before
        if not disk.failed:
            break
    assert steps >= 5


@each_action
def test_losing_power_keeps_all_or_nothing_and_all_that_was_acknowledged(start, action):
    before, after = outcomes(start, action)
    rng, during = random.Random(0), []
    choices = [lambda: False, lambda: True, *[lambda: rng.random() < 0.5] * 4]
    with closing(PowerLosingDisk(start)) as disk, opened(start, disk=disk) as catalog:
        catalog.get("points").wait_until_built()
        disk.before_step = lambda: during.extend(map(disk.survivors, choices))
        action(catalog, start.with_name("backup"))
        disk.before_step = lambda: None
        afterwards = list(map(disk.survivors, choices))
    assert len(during) >= 3 * len(choices)
    checked = []
    for tree, possible in [*((tree, [after]) for tree in afterwards), *((tree, [before, after]) for tree in during)]:
        if tree["indexes"] not in checked:
            checked.append(tree["indexes"])
            write_tree(path := start.with_name(f"survivor-{len(checked)}"), tree)
            with opened(path) as catalog:
                assert everything_in(catalog) in possible
            assert not list(path.glob("knnd-scratch/*"))


def test_a_new_data_directory_survives_losing_power(tmp_path):
    (root := tmp_path / "root").mkdir()
    with closing(PowerLosingDisk(root)) as disk, opened(root / "some" / "data", disk=disk) as catalog:
        catalog.create(new(), writing([[1, 2]]))
        write_tree(tmp_path / "survivor", disk.survivors(lambda: False))
        with opened(tmp_path / "survivor" / "some" / "data") as restarted:
            assert everything_in(restarted) == everything_in(catalog)
