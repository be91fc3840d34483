"""Operations on whole indexes, on their files and on the server."""

import functools
import time
from collections.abc import Mapping
from typing import Any, Unpack, cast

from knnd.client import files
from knnd.client.base import BaseClient, operation
from knnd.client.calls import Call, index_path, json_body
from knnd.client.types import Changes, Description, File, Imported, ImportOptions, Progress, Settings
from knnd.errors import InvalidInputError, KnndError, UnavailableError

_POLL_SECONDS = 0.05
_ABOUT_THE_FILE = ("empty_file", "invalid_file", "invalid_snapshot")


class IndexOperations(BaseClient):
    @operation
    async def ready(self) -> bool:
        """Whether the server answers and has loaded its indexes."""
        try:
            await self.send(Call("GET", "/ready"))
        except KnndError as error:
            if error.status not in (0, UnavailableError.status):
                raise
            return False
        return True

    @operation
    async def indexes(self) -> list[Description]:
        """The description of every index."""
        return cast("list[Description]", (await self.send(Call("GET", "/indexes", repeatable=True)))["indexes"])

    @operation
    async def create(self, name: str, dimension: int, **settings: Unpack[Settings]) -> Description:
        """Create an empty index."""
        body = json_body({"name": name, "dimension": dimension, **settings})
        return cast("Description", await self.send(Call("POST", "/indexes", body)))

    @operation
    async def describe(self, name: str) -> Description:
        """An index's settings, size and plan."""
        return await self._describe(name)

    @operation
    async def configure(self, name: str, **changes: Unpack[Changes]) -> Description:
        """Change an index's settings."""
        return cast("Description", await self.send(Call("PATCH", index_path(name), json_body(changes), slow=True)))

    @operation
    async def drop(self, name: str) -> None:
        """Delete an index and its points."""
        await self.send(Call("DELETE", index_path(name)))

    @operation
    async def wait_until_built(self, name: str, timeout: float | None = None) -> Description:
        """Wait for background work to end. Searches are right before that too, but may be slower."""
        began = time.monotonic()
        while (description := await self._describe(name))["building"]:
            if timeout is not None and time.monotonic() - began > timeout:
                raise UnavailableError(f"{name} is still building after {timeout:g} s", "still_building")
            await self._sleep(_POLL_SECONDS)
        return description

    @operation
    async def tree(self, name: str, depth: int | None = None) -> dict[str, Any]:
        """The nodes of the largest segment's tree."""
        call = Call("GET", index_path(name, "/tree"), parameters={"depth": depth}, repeatable=True)
        return cast("dict[str, Any]", await self.send(call))

    @operation
    async def import_file(
        self, name: str, file: File, *, progress: Progress | None = None, **options: Unpack[ImportOptions]
    ) -> Imported:
        """Import a table as one atomic write, creating the index if need be. `format` follows the file's suffix."""
        parameters = {**options, "format": options.get("format") or files.format_of(file)}
        return cast("Imported", await self._upload("POST", index_path(name, "/import"), file, parameters, progress))

    @operation
    async def snapshot(self, name: str) -> None:
        """Have the server write a snapshot now and trim its log."""
        await self.send(Call("POST", index_path(name, "/snapshot"), repeatable=True, slow=True))

    @operation
    async def backup(self, name: str, file: File, *, progress: Progress | None = None) -> None:
        """Download a self-contained snapshot. A failure leaves what was at the path before."""
        with files.writing(file) as output:
            receiver = functools.partial(files.download, output, progress)
            await self.send(Call("GET", index_path(name, "/snapshot"), slow=True, receiver=receiver))

    @operation
    async def restore(
        self,
        name: str,
        file: File,
        *,
        replace: bool = False,
        shards: int | None = None,
        progress: Progress | None = None,
    ) -> Description:
        """Make an index from a file that `backup` wrote."""
        parameters = {"replace": replace, "shards": shards}
        return cast("Description", await self._upload("PUT", index_path(name, "/snapshot"), file, parameters, progress))

    async def _describe(self, name: str) -> Description:
        return cast("Description", await self.send(Call("GET", index_path(name), repeatable=True)))

    async def _upload(
        self, method: str, path: str, file: File, parameters: Mapping[str, Any], progress: Progress | None
    ) -> Any:
        with files.reading(file) as source:
            upload = files.Upload(source, progress)
            if upload.size is None or upload.size > self.chunk_bytes:
                await self._rehearse(Call(method, path, b"", parameters, slow=True))
            return await self.send(Call(method, path, upload, parameters, upload.headers, slow=True))

    async def _rehearse(self, call: Call) -> None:
        """Try an upload with an empty file, since httpx sends the whole body before it looks for a refusal."""
        try:
            await self.send(call)
        except InvalidInputError as error:
            if error.code not in _ABOUT_THE_FILE:
                raise
