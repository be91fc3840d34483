"""A snapshot: one section with the state, then the points oldest first, a few megabytes to a section."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import BinaryIO

from knnd.storage.format import codec, container, receipts
from knnd.storage.format.container import Buffer, Section
from knnd.store.points import Points
from knnd.store.protocol import Snapshot, View

_BLOCK_BYTES = 1 << 20


def encode(view: View) -> Iterator[Buffer]:
    """Stream a snapshot of the view. If its store hands out ages, they are kept, so that ties keep their order."""
    next_age = view.state.next_age
    head = {**codec.state_fields(view.state), "count": view.count(), **({"next_age": next_age} if next_age else {})}
    if unsized := view.state.receipts.unsized:
        head["receipts"] = receipts.as_rows(unsized)
    chunks = (
        Section({}, codec.points_arrays(chunk) | ({"ages": chunk.ages} if next_age else {}))
        for chunk in view.chunks()
        if len(chunk)
    )
    return container.encode(
        b"snap", chain([Section(head, receipts.as_arrays(view.state.receipts, view.count()))], chunks)
    )


def in_blocks(pieces: Iterator[Buffer]) -> Iterator[bytes]:
    """Join small pieces, since each costs the sender a hop between threads."""
    block: list[Buffer] = []
    size = 0
    for piece in pieces:
        block.append(piece)
        size += len(piece)
        if size >= _BLOCK_BYTES:
            yield b"".join(block)
            block, size = [], 0
    yield b"".join(block)


def decode(file: BinaryIO) -> Snapshot:
    """Read a snapshot that a journal wrote, where checksums are enough. For uploads, see `untrusted_snapshots`."""
    stream = container.decode(b"snap", file)
    fields, arrays = next(stream)
    # Servers that follow the log learn these receipts' sizes only from the next change, whoever makes it.
    remembered = receipts.from_arrays(arrays).adding(receipts.from_rows(fields.get("receipts", ())))
    state = replace(codec.state_of(fields), next_age=fields.get("next_age", 0), receipts=remembered)
    return Snapshot(state, fields["count"], map(_points_of, stream))


def _points_of(section: Section) -> Points:
    points = codec.points_of(section.arrays)
    return replace(points, ages=section.arrays.get("ages", points.ages))
