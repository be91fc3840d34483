"""The catalog's aliases and keys: a folder for each kind, with one small file for each entry, named in hex."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from knnd.storage.directory.disk import Disk, write_durably
from knnd.storage.failures import FormatError, explained_failures
from knnd.storage.format import container
from knnd.storage.format.container import Section

logger = logging.getLogger(__name__)

_KIND: container.Kind = b"ntry"
_FILE_NAME = re.compile(r"(?:[2-7][0-9a-f])+")


def read(disk: Disk, folder: Path) -> dict[str, dict[str, Any]]:
    """Every entry of the folder. A damaged one is logged and left out, so that it holds up no index."""
    entries = {}
    for path in disk.list(folder) if folder.exists() else ():
        if _FILE_NAME.fullmatch(path.name):
            try:
                with disk.read(path) as file:
                    [section] = container.decode(_KIND, file)
                entries[bytes.fromhex(path.name).decode()] = dict(section.fields)
            except (FormatError, OSError) as error:
                logger.error("%s is left out; make that alias or key again: %s", path, error)
    return entries


def write(disk: Disk, folder: Path, name: str, fields: Mapping[str, Any]) -> None:
    with explained_failures():
        if not folder.exists():
            disk.make_folder(folder)
        disk.sync(folder.parent)
        write_durably(disk, folder / name.encode().hex(), container.encode(_KIND, [Section(dict(fields), {})]))


def remove(disk: Disk, folder: Path, name: str) -> None:
    with explained_failures():
        disk.remove(folder / name.encode().hex())
        disk.sync(folder)
