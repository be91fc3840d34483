"""A snapshot: one frame with the state, then the points oldest first, a few megabytes to a frame."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO, NamedTuple

from knnd.index import records
from knnd.index.points import Points
from knnd.index.store import State, View
from knnd.storage import frames
from knnd.storage.disk import Piece
from knnd.storage.frames import Frame

_BLOCK_BYTES = 1 << 20


class Snapshot(NamedTuple):
    state: State
    size: int  # The number of points.
    chunks: Iterator[Points]

    def finish(self) -> None:
        """Some checks can only be made at the end of the file, where a reader that counts its points never gets."""
        deque(self.chunks, maxlen=0)


def encode(view: View) -> Iterator[Piece]:
    head = Frame({**records.state_fields(view.state), "count": view.count()}, {})
    chunks = (Frame({}, records.points_arrays(chunk)) for chunk in view.chunks() if len(chunk))
    return frames.encode(b"snap", chain([head], chunks))


def in_blocks(pieces: Iterator[Piece]) -> Iterator[bytes]:
    """Join small pieces, since each costs the sender a hop between threads."""
    block: list[Piece] = []
    size = 0
    for piece in pieces:
        block.append(piece)
        size += len(piece)
        if size >= _BLOCK_BYTES:
            yield b"".join(block)
            block, size = [], 0
    yield b"".join(block)


def decode(file: BinaryIO) -> Snapshot:
    """For our own files, where checksums are enough. `uploads` reads those of strangers."""
    stream = frames.decode(b"snap", file)
    fields = next(stream).fields
    return Snapshot(records.state_of(fields), fields["count"], (records.points_of(frame.arrays) for frame in stream))
