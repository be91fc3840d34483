"""Files as the bodies of requests and responses."""

import os
import stat
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO

import httpx

from knnd.client.calls import File, Progress
from knnd.model import media

_BLOCK_BYTES = 1 << 20
_FORMAT_OF_SUFFIX = {f".{name}": name for name in ("parquet", "jsonl", "json", "npy", "xlsx")} | {".ndjson": "jsonl"}


def format_of(file: File) -> str:
    name = file if isinstance(file, str | os.PathLike) else str(getattr(file, "name", ""))
    return _FORMAT_OF_SUFFIX.get(Path(str(name).lower().removesuffix(".gz")).suffix, "csv")


def reading(file: File) -> AbstractContextManager[IO[bytes]]:
    return Path(file).open("rb") if isinstance(file, str | os.PathLike) else nullcontext(file)


@contextmanager
def writing(file: File) -> Iterator[IO[bytes]]:
    """A path gets its new content only once that is complete and on disk."""
    if not isinstance(file, str | os.PathLike):
        yield file
    elif Path(file).exists() and not Path(file).is_file():
        with Path(file).open("wb") as device:
            yield device
    else:
        path = Path(file).resolve(strict=False)
        with tempfile.TemporaryDirectory(dir=path.parent.resolve(strict=True), prefix=".knnd-") as folder:
            partial = Path(folder, path.name)
            partial.touch(0o600)
            with partial.open("wb") as output:
                yield output
                output.flush()
                os.fsync(output.fileno())
            partial.replace(path)


class Upload(httpx.SyncByteStream, httpx.AsyncByteStream):
    """The rest of an open file, read as it is sent."""

    def __init__(self, file: IO[bytes], progress: Progress | None) -> None:
        self._file, self._progress = file, progress
        self.size = _remaining_bytes(file)

    @property
    def headers(self) -> dict[str, str]:
        framing = {"transfer-encoding": "chunked"} if self.size is None else {"content-length": str(self.size)}
        return {"content-type": media.FILE, **framing}

    def __iter__(self) -> Iterator[bytes]:
        sent = 0
        while block := self._file.read(_BLOCK_BYTES):
            yield block
            sent += len(block)
            if self._progress:
                self._progress(sent, self.size)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        import asyncio

        blocks = iter(self)
        while block := await asyncio.to_thread(next, blocks, b""):
            yield block


def _remaining_bytes(file: IO[bytes]) -> int | None:
    """Known for plain files only: the descriptor of a gzip file, say, tells the packed size."""
    raw = getattr(file, "raw", None)
    if raw is None or not hasattr(raw, "closefd"):
        return None
    status = os.fstat(raw.fileno())
    return status.st_size - file.tell() if stat.S_ISREG(status.st_mode) else None


def download(output: IO[bytes], progress: Progress | None, response: httpx.Response) -> Callable[[bytes], None]:
    """Return what writes each block of `response`."""
    size = response.headers.get("content-length")

    def write(block: bytes) -> None:
        output.write(block)
        if progress:
            progress(response.num_bytes_downloaded, int(size) if size else None)

    return write
