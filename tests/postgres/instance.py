"""A real PostgreSQL of one's own, on loopback. Benchmarks use it too."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from tests.cluster import sandbox
from tests.ports import free_port

PASSWORD = "open-sesame-7"
PATIENCE = 120


def find_programs():
    """The folder of `initdb` and `postgres`, or None."""
    on_path = [Path(found).resolve().parent] if (found := shutil.which("initdb")) else []
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [*on_path, *debian, Path(sys.prefix) / "postgresql/bin"]
    return next((folder for folder in folders if (folder / "postgres").exists()), None)


class Postgres:
    """Lives in a temporary folder while it is entered. `settings` are those of postgresql.conf."""

    def __init__(self, programs=None, primary=None, **settings):
        self._programs, self._primary = Path(programs or find_programs()), primary
        self._settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", **settings}
        self._numbers = itertools.count()
        self._user, self._launcher = {}, []
        if sandbox.is_inside():  # There is no user but root, so it gets a further namespace in which it seems another.
            self._launcher = ["unshare", "--user", "--map-user=1", "--map-group=1"]
        elif os.geteuid() == 0:  # It refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self.process = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="knnd-postgres-"))
        try:
            if self._user:
                os.chown(self.folder, self._user["user"], self._user["group"])
            (self.folder / "password").write_text(PASSWORD)
            (self.folder / "password").chmod(0o644)
            options = ["-U", "knnd", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N"]
            command = ["initdb", *options]
            if self._primary:
                command = ["pg_basebackup", "-d", self._primary.url(), "-R", "--checkpoint=fast", "--no-sync"]
            if self._run(*command, "-D", "data").wait():
                raise RuntimeError(self.log)
            self.port = free_port()
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *error):
        self.crash()
        shutil.rmtree(self.folder)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def url(self, database="postgres", port=None):
        return f"postgresql://knnd:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def standby(self):
        """One that streams from this, once it is entered."""
        return Postgres(self._programs, primary=self)

    def new_database(self):
        """The name of an empty one."""
        name = f"knnd{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return name

    def execute(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        self.process = self._run("postgres", "-D", "data", "-p", str(self.port), *settings)
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(psycopg.OperationalError):
                self.execute("SELECT 1")
                return self
            time.sleep(0.02)
        raise RuntimeError(f"PostgreSQL did not start:\n{self.log}")

    def crash(self):
        """End it with no checkpoint, so that the next start has to recover from its write-ahead log."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(PATIENCE)

    def pause(self):
        """Stop its processes, so that connections stay open and get no answer."""
        self._signal_all(signal.SIGSTOP)

    def resume(self):
        self._signal_all(signal.SIGCONT)

    def _signal_all(self, number):
        self.process.send_signal(number)
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                child.send_signal(number)

    def _run(self, program, *arguments):
        with (self.folder / "log").open("a") as log:
            command = [*self._launcher, self._programs / program, *arguments]
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self._user)
