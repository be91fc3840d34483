"""Request bodies: JSON into memory and files onto the disk, within their limits."""

import asyncio
import errno
import shutil
import sys
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path

from starlette.types import Receive

from knnd.engine.database import Database
from knnd.errors import TooLargeError
from knnd.model import limits
from knnd.resources import reservation
from knnd.resources.cancellation import CancelledError
from knnd.resources.memory_budget import MemoryBudget
from knnd.server.json.json_parse import PARSED_SHARE, SLICE_BYTES
from knnd.server.worker_pools import Quota
from knnd.storage.failures import explained_failures

_STEP_BYTES = 1 << 20


def declared_size(headers: Mapping[bytes, bytes], limit: int) -> int:
    size = int(headers.get(b"content-length", 0))
    _check_size(size, limit)
    return size


def body_quota(budget: MemoryBudget) -> Quota:
    """With its parsed form, what the large bodies for one index hold is about half of the work space at most."""
    share = (budget.work_space.capacity or sys.maxsize) // (2 * (1 + PARSED_SHARE))
    return Quota("large bodies", min(max(share, limits.JSON_BODY_BYTES), 8 * limits.JSON_BODY_BYTES))


async def read_json(receive: Receive, declared: int, quota: Quota, index: str, held: AsyncExitStack) -> bytearray:
    """Small bodies are admitted however many large ones are under way. Room is claimed as the bytes arrive."""
    body, allowed, more = bytearray(), SLICE_BYTES, True
    while more:
        chunk, more = await _next_chunk(receive)
        _check_size(size := len(body) + len(chunk), limits.JSON_BODY_BYTES)
        if size > allowed:
            step = max(size, min(2 * size, declared or limits.JSON_BODY_BYTES)) - allowed
            held.enter_context(quota.holding(step, index))
            reservation.hold(step)
            allowed += step
        body += chunk
    return body


async def read_file(receive: Receive, database: Database, declared: int, held: AsyncExitStack) -> Path:
    """The file is removed when `held` closes. Every step that touches the disk runs on a thread."""
    scratch = database.scratch_file()
    path = await asyncio.to_thread(scratch.__enter__)
    held.push_async_callback(asyncio.to_thread, scratch.__exit__, None, None, None)
    pending, size, more = bytearray(), 0, True
    while more:
        chunk, more = await _next_chunk(receive)
        pending += chunk
        _check_size(size + len(pending), limits.UPLOAD_BYTES)
        if len(pending) >= _STEP_BYTES or not more:
            await asyncio.to_thread(_append, path, pending, declared - size)
            pending, size = bytearray(), size + len(pending)
    return path


def _append(path: Path, data: bytearray, to_come: int) -> None:
    with explained_failures(), path.open("ab") as file:
        if to_come > shutil.disk_usage(path).free:
            raise OSError(errno.ENOSPC, "No space left on device")
        file.write(data)


async def _next_chunk(receive: Receive) -> tuple[bytes, bool]:
    message = await receive()
    if message["type"] != "http.request":
        raise CancelledError("the client left before its body had arrived")
    return message.get("body", b""), message.get("more_body", False)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        advice = "; send it in several requests, or import it as a file" if limit == limits.JSON_BODY_BYTES else ""
        raise TooLargeError(f"the body is larger than the limit of {limit >> 20:,} MiB{advice}")
