"""Methods on whole indexes and on their files."""

import time
from typing import Any, Unpack, cast

from knnd.client import files, operations
from knnd.client.calls import Call, File, Progress
from knnd.client.door import Door, method
from knnd.client.types import (
    Description,
    Imported,
    ImportOptions,
    IndexChangesOptions,
    NewIndexOptions,
    RestoreOptions,
    Tree,
)
from knnd.errors import KnndError, UnavailableError

_POLL_SECONDS = 0.05


class IndexMethods(Door):
    """Creating, describing, changing, importing, saving and dropping indexes."""

    @method
    async def ready(self) -> bool:
        """Whether the server answers and has loaded its indexes."""
        try:
            await self.call(Call(operations.READY))
        except KnndError as error:
            if error.status not in (0, UnavailableError.status):
                raise
            return False
        return True

    @method
    async def indexes(self) -> list[Description]:
        """The description of every index."""
        return cast("list[Description]", (await self.call(Call(operations.LIST_INDEXES)))["indexes"])

    @method
    async def create(self, name: str, dimension: int, **settings: Unpack[NewIndexOptions]) -> Description:
        """Create an empty index."""
        fields = {"name": name, "dimension": dimension, **settings}
        return cast("Description", await self.call(Call(operations.CREATE_INDEX, fields=fields)))

    @method
    async def describe(self, name: str) -> Description:
        """An index's settings, size and plan."""
        return cast("Description", await self.call(Call(operations.DESCRIBE_INDEX, name)))

    @method
    async def configure(self, name: str, **changes: Unpack[IndexChangesOptions]) -> Description:
        """Change an index's settings."""
        return cast("Description", await self.call(Call(operations.CHANGE_INDEX, name, changes)))

    @method
    async def drop(self, name: str) -> None:
        """Delete an index and its points."""
        await self.call(Call(operations.DROP_INDEX, name))

    @method
    async def wait_until_built(self, name: str, timeout: float | None = None) -> Description:
        """Wait for background work to end. Searches are right before that too, but may be slower."""
        began = time.monotonic()
        while (description := await self.call(Call(operations.DESCRIBE_INDEX, name)))["building"]:
            if timeout is not None and time.monotonic() - began > timeout:
                raise UnavailableError(f"{name} is still building after {timeout:g} s", "still_building")
            await self.sleep(_POLL_SECONDS)
        return cast("Description", description)

    @method
    async def tree(self, name: str, depth: int | None = None) -> Tree:
        """The nodes of the largest segment's tree."""
        return cast("Tree", await self.call(Call(operations.DESCRIBE_TREE, name, {"depth": depth})))

    @method
    async def import_file(
        self,
        name: str,
        file: File,
        *,
        progress: Progress | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[ImportOptions],
    ) -> Imported:
        """Import a table as one atomic write, creating the index if need be. `format` follows the file's suffix."""
        format = options.get("format") or files.format_of(file)
        return await self._import(name, file, {**options, "format": format}, progress, idempotency_key)

    @method
    async def import_frame(
        self,
        name: str,
        frame: Any,
        *,
        progress: Progress | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[ImportOptions],
    ) -> Imported:
        """Import a DataFrame of pandas or Polars, or an Arrow table, as `import_file` does a Parquet file."""
        from knnd.client import frames

        with frames.as_parquet(frame) as file:
            return await self._import(name, file, {**options, "format": "parquet"}, progress, idempotency_key)

    @method
    async def snapshot(self, name: str) -> None:
        """Write a snapshot now and trim the log."""
        await self.call(Call(operations.TAKE_SNAPSHOT, name))

    @method
    async def backup(self, name: str, file: File, *, progress: Progress | None = None) -> None:
        """Save a self-contained snapshot. A failure leaves what was at the path before."""
        with files.writing(file) as output:
            await self.call(Call(operations.DOWNLOAD_SNAPSHOT, name, file=output, progress=progress))

    @method
    async def restore(
        self, name: str, file: File, *, progress: Progress | None = None, **options: Unpack[RestoreOptions]
    ) -> Description:
        """Make an index from a file that `backup` wrote."""
        call = Call(operations.RESTORE_SNAPSHOT, name, options, file=file, progress=progress)
        return cast("Description", await self.call(call))

    async def _import(
        self, name: str, file: File, fields: dict[str, Any], progress: Progress | None, key: str | None
    ) -> Imported:
        if not isinstance(fields.get("scale"), str | None):  # In the query string, the divisors are one parameter.
            fields["scale"] = ",".join(map(str, fields["scale"]))
        call = Call(operations.IMPORT_FILE, name, fields, file=file, progress=progress, idempotency_key=key)
        return cast("Imported", await self.call(call))
