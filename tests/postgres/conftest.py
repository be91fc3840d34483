from contextlib import ExitStack

import pytest

from tests.postgres.fixtures import postgres  # noqa: F401
from tests.postgres.proxies import Cutter
from tests.servers import Server


class Deployment:
    """Servers on one new database, which they reach through `cutter`."""

    def __init__(self, instance, folder, stack):
        self.postgres, self._folder, self._stack = instance, folder, stack
        self.name = instance.new_database()
        self.cutter = stack.enter_context(Cutter(instance.port))
        self.url = instance.url(self.name, self.cutter.port) + "?sslmode=disable"
        self.servers = []

    def add(self, *options, **env):
        """A server that has yet to be started."""
        server = Server(self._folder / str(len(self.servers)), *options, env={"KNND_DATABASE": self.url, **env})
        self._stack.callback(server.close)
        self.servers.append(server)
        return server

    def execute(self, statement):
        return self.postgres.execute(statement, self.name)


@pytest.fixture(scope="module")
def deploy(postgres, tmp_path_factory):  # noqa: F811
    """Makes a `Deployment`, which lasts until the module's last test."""
    with ExitStack() as stack:
        yield lambda: Deployment(postgres, tmp_path_factory.mktemp("servers"), stack)
