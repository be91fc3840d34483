"""What a command works on, a server or a data directory, and whether it prints for people or for scripts."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from cyclopts import Parameter

import knnd
from knnd.cli.options import UsageError, directory, option
from knnd.cli.output import print_json
from knnd.errors import ConflictError, NotFoundError

if TYPE_CHECKING:
    from knnd.client.methods import BlockingMethods


@Parameter(name="*")
@dataclass
class Session:
    """The options of every command that works on indexes. Leaving its `with` block closes what it opened."""

    url: Annotated[str | None, option("The server. By default KNND_URL, or http://127.0.0.1:8000.", str)] = None
    # KNND_DATA_DIR is not read: it is set for `serve`, in the same shells that then call that server.
    data_dir: Annotated[Path | None, option("Work on this data directory, with no server.", directory)] = None
    json: Annotated[bool, option("Print JSON, for scripts.")] = False

    def __enter__(self) -> Self:
        if self.data_dir is not None and self.url is not None:
            raise UsageError("give --url or --data-dir, not both")
        self._client: BlockingMethods | None = None
        self._opened = ExitStack()
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def client(self, may_create: bool = False) -> "BlockingMethods":
        """The server's client, or the engine on the directory, which must exist unless `may_create`."""
        self._client = self._client or self._opened.enter_context(self._open(may_create))
        return self._client

    def report(self, result: Any, text: str) -> None:
        """Print `result` for scripts, or `text` for people."""
        if self.json:
            print_json(result)
        else:
            print(text)

    def _open(self, may_create: bool) -> "BlockingMethods":
        if self.data_dir is None:
            return knnd.Client(self.url, timeout=None)
        if not may_create and not self.data_dir.exists():
            raise NotFoundError(f"there is no directory {self.data_dir}; `knnd import` or `knnd create` makes one")
        try:
            return knnd.open(self.data_dir)
        except ConflictError as error:
            advice = "leave out --data-dir to call the server, or wait until the directory is free"
            raise ConflictError(f"{error.detail}; {advice}", error.code) from None


# Cyclopts wants a default for a group of options. It is never entered: `run` gives each command a session of its own.
DEFAULT_SESSION = Session()
