"""Scenarios are written once against the Python methods, and run through every door.

To add one, write a test that takes `door`. Each call that it makes is also made on `knnd.open()`, and must give the
same values, types and errors. To add a door, add a line to `DOORS`.
"""

import pytest

import knnd
from tests.postgres.fixtures import postgres  # noqa: F401
from tests.postgres.proxies import RoundRobin
from tests.servers import Server

pytest.register_assert_rewrite("tests.scenarios.doors", "tests.scenarios.mirror")

from tests.scenarios import brute_force  # noqa: E402
from tests.scenarios.doors import Awaited, PlainHttp, Spread  # noqa: E402
from tests.scenarios.mirror import Mirrored  # noqa: E402

# Each gets a function that gives any session fixture by name.
DOORS = {
    "http": lambda fixture: PlainHttp(fixture("own_server").url),
    "http-without-short-cut": lambda fixture: PlainHttp(fixture("server_without_short_cut").url),
    "client": lambda fixture: knnd.Client(fixture("own_server").url),
    "async-client": lambda fixture: Awaited(fixture("own_server").url),
    "two-servers": lambda fixture: Spread(fixture("two_servers")),
    "memory": lambda fixture: knnd.open(),
    "directory": lambda fixture: knnd.open(fixture("tmp_path_factory").mktemp("opened")),
}


@pytest.fixture(scope="package")
def own_server(tmp_path_factory):
    """Unlike `server`, it holds no index but the running scenario's."""
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture(scope="package")
def server_without_short_cut(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), "--no-short-cut") as server:
        yield server


@pytest.fixture(scope="package")
def two_servers(postgres, tmp_path_factory):  # noqa: F811
    """They share a database, and take the requests in turns."""
    options = "--database", postgres.url(postgres.new_database())
    with (
        Server(tmp_path_factory.mktemp("server"), *options) as first,
        Server(tmp_path_factory.mktemp("server"), *options) as second,
        RoundRobin([first, second]) as proxy,
    ):
        yield proxy


@pytest.fixture(params=DOORS)
def door(request):
    """A door with no indexes behind it."""
    with DOORS[request.param](request.getfixturevalue) as tested, knnd.open() as reference:
        yield Mirrored(tested, reference)
        for index in tested.indexes():
            tested.drop(index["name"])


@pytest.fixture
def shop(door):
    """The name of an index of the points in `brute_force`, with their rows as ids."""
    door.create("shop", 3)
    door.write("shop", brute_force.VECTORS, labels=brute_force.LABELS, metadata=brute_force.METADATA)
    return "shop"
