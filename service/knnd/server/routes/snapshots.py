"""Backing up and restoring an index."""

from typing import Any

from knnd.model.indexes import Description, RestoreParams
from knnd.server.replies import Reply
from knnd.server.routing import INDEX, Router
from knnd.server.service import Call

router = Router("Snapshots")

_SNAPSHOT = INDEX + "/snapshot"
_MEDIA_TYPE = "application/octet-stream"


@router.add("POST", _SNAPSHOT, Description, "write")
def take_snapshot(call: Call) -> dict[str, Any]:
    """Write a snapshot now and trim the log. This also happens by itself."""
    index = call.index
    index.snapshot()
    return index.describe()


@router.add("GET", _SNAPSHOT, _MEDIA_TYPE, "quick")
def download_snapshot(call: Call) -> Reply:
    """One self-contained file with the index as it is now."""
    pieces = call.index.export()
    saved_as = f'attachment; filename="{call.name}.knnd"'  # The name of an existing index needs no escaping.
    headers = (b"content-type", _MEDIA_TYPE.encode()), (b"content-disposition", saved_as.encode())
    return Reply(200, headers, rest=pieces).advanced()


def _check_restore(call: Call, params: RestoreParams) -> None:
    call.database.check_restore(call.name, params.replace, params.shards)


@router.add("PUT", _SNAPSHOT, Description, "write", status=201, before_upload=_check_restore)
def restore_snapshot(call: Call, params: RestoreParams) -> dict[str, Any]:
    """Make an index of this name from a downloaded snapshot."""
    return call.database.restore(call.name, call.upload, params.replace, params.shards).describe()
