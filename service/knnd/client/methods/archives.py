"""Backing up a whole database as one zip file: a snapshot of each index, and a list of aliases and keys."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypedDict

import orjson

from knnd.client import files, operations
from knnd.client.calls import Call, File, Progress
from knnd.client.door import Door, method
from knnd.errors import ConflictError, InvalidInputError, NotFoundError

_CONTENTS = "contents.json"
_VERSION = 1


class Archived(TypedDict):
    """What a backup of everything holds."""

    indexes: list[str]
    aliases: int
    keys: int


class ArchiveMethods(Door):
    """Saving and restoring everything."""

    @method
    async def backup_all(self, file: File, *, progress: Progress | None = None) -> Archived:
        """Save every index, alias and key. Each index is as it was at one moment, but not all at the same one."""
        # In this order, no alias is saved without its index.
        contents = await self.call(Call(operations.LIST_ALIASES))
        contents |= await self.call(Call(operations.LIST_KEYS, fields={"hashes": True}))
        names = [index["name"] for index in (await self.call(Call(operations.LIST_INDEXES)))["indexes"]]
        saved: list[str] = []
        with files.writing(file) as output, zipfile.ZipFile(output, "w") as archive:
            for done, name in enumerate(names, 1):
                try:
                    with archive.open(_member(name), "w", force_zip64=True) as member:
                        await self.call(Call(operations.DOWNLOAD_SNAPSHOT, name, file=member))
                    saved.append(name)
                except NotFoundError:
                    pass  # It was dropped meanwhile.
                if progress:
                    progress(done, len(names))
            if lost := {alias["index"] for alias in contents["aliases"]}.difference(saved):
                raise ConflictError(f"{min(lost)} lost its alias and was dropped during the backup; try again")
            archive.writestr(_CONTENTS, orjson.dumps({"version": _VERSION, "indexes": saved, **contents}))
        return _summary({"indexes": saved, **contents})

    @method
    async def restore_all(self, file: File, *, replace: bool = False, progress: Progress | None = None) -> Archived:
        """Put back what `backup_all` saved, index by index. Nothing changes if a name is taken, unless `replace`."""
        with _opened(file) as (archive, contents):
            await self._check_names(contents, replace)
            for key in contents["keys"]:  # First, since a server without a key of its own refuses them.
                fields = {name: value for name, value in key.items() if name != "id"}
                await self.call(Call(operations.RESTORE_KEY, fields=fields, id=key["id"]))
            for done, name in enumerate(contents["indexes"], 1):
                with archive.open(_member(name)) as member:
                    await self.call(Call(operations.RESTORE_SNAPSHOT, name, {"replace": replace}, file=member))
                if progress:
                    progress(done, len(contents["indexes"]))
            for alias in contents["aliases"]:
                await self.call(Call(operations.PUT_ALIAS, fields={"index": alias["index"]}, id=alias["alias"]))
        return _summary(contents)

    async def _check_names(self, contents: dict[str, Any], replace: bool) -> None:
        aliases = {alias["alias"] for alias in (await self.call(Call(operations.LIST_ALIASES)))["aliases"]}
        indexes = {index["name"] for index in (await self.call(Call(operations.LIST_INDEXES)))["indexes"]}
        new_aliases, new_indexes = {alias["alias"] for alias in contents["aliases"]}, set(contents["indexes"])
        if crossed := (aliases & new_indexes) | (indexes & new_aliases):
            raise ConflictError(f"{min(crossed)} is an index on one side and an alias on the other", "index_exists")
        if not replace and (taken := (aliases & new_aliases) | (indexes & new_indexes)):
            raise ConflictError(
                f"{min(taken)} exists already; ask for replace to swap it for the backup", "index_exists"
            )


def _member(name: str) -> str:
    return f"indexes/{name}.knnd"


def _summary(contents: dict[str, Any]) -> Archived:
    return {"indexes": contents["indexes"], "aliases": len(contents["aliases"]), "keys": len(contents["keys"])}


@contextmanager
def _opened(file: File) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    """An archive that has passed its checksums, and its list of contents."""
    with ExitStack() as stack:
        source = stack.enter_context(files.reading(file))
        if not source.seekable():  # A zip file is read from its end.
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(source, copy)
            source = copy
        try:
            archive = stack.enter_context(zipfile.ZipFile(source))
            contents = orjson.loads(archive.read(_CONTENTS))
            problem = (
                "is from a newer release" if contents["version"] > _VERSION else archive.testzip() and "is damaged"
            )
        except (zipfile.BadZipFile, LookupError, TypeError, ValueError):
            problem = "is not a backup of everything, or is damaged"
        if problem:
            raise InvalidInputError(f"the file {problem}", "invalid_snapshot")
        yield archive, contents
