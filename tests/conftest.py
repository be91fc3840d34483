"""Real servers for any test."""

import itertools

import pytest

from knnd import Client
from tests.servers import Server

pytest.register_assert_rewrite("tests.api.answers")

_numbers = itertools.count()


@pytest.fixture(scope="session")
def server_options():
    """Flags for the shared server."""
    return ()


@pytest.fixture(scope="session")
def index_defaults():
    """Settings that every index of `create_index` gets."""
    return {}


@pytest.fixture(scope="session")
def server(tmp_path_factory, server_options):
    """Shared by the tests of one worker, so it may hold other indexes. It has no key."""
    with Server(tmp_path_factory.mktemp("server"), *server_options) as shared:
        yield shared


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def http(server):
    return server.http


@pytest.fixture
def new_name(server):
    """Makes names for indexes on the shared server, and drops those indexes after the test."""
    names = []

    def make():
        names.append(f"test-{next(_numbers)}")
        return names[-1]

    yield make
    for name in names:
        server.http.delete(f"/indexes/{name}")


@pytest.fixture
def create_index(http, new_name, index_defaults):
    """Creates an index on the shared server, and returns its path: /indexes/NAME."""

    def create(dimension=2, **settings):
        name = new_name()
        response = http.post("/indexes", json={"name": name, "dimension": dimension, **index_defaults, **settings})
        assert response.status_code == 201, response.text
        return f"/indexes/{name}"

    return create


@pytest.fixture
def start_server(tmp_path):
    """Starts a server of the test's own, which is killed afterwards. Takes the arguments of `Server` but the folder."""
    servers = []

    def start(*options, **details):
        servers.append(Server(tmp_path / f"server-{len(servers)}", *options, **details))
        return servers[-1].start()

    yield start
    for own in servers:
        own.close()
