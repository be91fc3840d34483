"""Search structures as a journal saves them: a cache, stamped with what must match for it to be used."""

import platform
from collections.abc import Iterator
from typing import BinaryIO

from knnd.storage.format import container
from knnd.storage.format.container import Buffer, Section
from knnd.store.protocol import SavedStructures

# Kernels have no bounds checks. So raise this whenever a structure's arrays change in name, type, shape or meaning.
STRUCTURES_LAYOUT = 2


def encode(sequence: int, saved: SavedStructures) -> Iterator[Buffer]:
    return container.encode(b"srch", [Section(_stamp(sequence), {}), *(Section({}, arrays) for arrays in saved)])


def decode(sequence: int, file: BinaryIO) -> SavedStructures:
    """The structures, or none if they are not for the snapshot of that number and for this kind of machine."""
    stream = container.decode(b"srch", file)
    return [dict(section.arrays) for section in stream] if next(stream).fields == _stamp(sequence) else []


def _stamp(sequence: int) -> dict[str, object]:
    return {"sequence": sequence, "layout": STRUCTURES_LAYOUT, "machine": platform.machine()}
