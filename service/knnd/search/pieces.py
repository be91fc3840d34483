"""A large scan that grew by appending: its full pieces are kept when it is rebuilt, and only the rest is made again.

A scan loses little by being in pieces, as each passes its bound on to the next. In return, building is linear in the
points written, and never holds the codes of all of them twice.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from knnd.model.arrays import Array, Ints, Mask
from knnd.search.protocol import QueryBatch, Structure
from knnd.search.quantized.scan import QuantizedScan

FULL_VALUES = 1 << 26  # Coordinates.
_PREFIX = "piece_{}."


class Pieces:
    """Exact structures over consecutive stretches of rows, oldest first."""

    def __init__(self, parts: Sequence[Structure]) -> None:
        self.parts = parts
        self.query_seconds = sum(part.query_seconds for part in parts)
        plan = parts[0].plan
        self.plan = replace(plan, reason=f"{plan.reason} The points written after those are scanned likewise.")

    @property
    def count(self) -> int:
        return sum(part.count for part in self.parts)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)

    def search(self, batch: QueryBatch) -> bool:
        for part in self.parts:
            if part.count:
                part.search(batch)
        return True

    def restricted(self, mask: Mask) -> Structure:
        return Pieces([part.restricted(mask) for part in self.parts])

    def renumbered(self, new_rows: Ints) -> Structure:
        return Pieces([part.renumbered(new_rows) for part in self.parts])

    def arrays(self) -> dict[str, Array]:
        if not all(saved := [part.arrays() for part in self.parts]):
            return {}
        return {_PREFIX.format(at) + name: array for at, arrays in enumerate(saved) for name, array in arrays.items()}


def arrays_by_piece(arrays: Mapping[str, Array]) -> list[dict[str, Array]]:
    """What `Pieces.arrays` joined. Empty for the arrays of another structure."""
    pieces: list[dict[str, Array]] = []
    while True:
        prefix = _PREFIX.format(len(pieces))
        if not (own := {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}):
            return pieces
        pieces.append(own)


def kept_pieces(previous: Structure | None, rows: Ints) -> tuple[list[Structure], Ints]:
    """The full pieces of `previous` that cover just the first of `rows`, and the rows after those."""
    kept: list[Structure] = []
    for part in previous.parts if isinstance(previous, Pieces) else [previous]:
        if not isinstance(part, QuantizedScan) or part.count * part.space.dimension < FULL_VALUES:
            break
        if not np.array_equal(part.rows, rows[: len(part.rows)]):
            break
        kept.append(part)
        rows = rows[len(part.rows) :]
    return kept, rows
