"""Many byte strings in two arrays, with no Python object for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import orjson

from knnd.kernels.columns import texts as kernels
from knnd.model.arrays import Bytes, Ints
from knnd.resources import threads

_NO_TEXT = np.empty(0, np.uint8)
_START = np.zeros(1, np.int64)


@dataclass(slots=True, eq=False)
class Texts:
    """A column of byte strings: text i is data[offsets[i]:offsets[i + 1]].

    Both arrays are writable and contiguous, as kernels need them to be. Offsets are int64, and start at 0.
    """

    data: Bytes
    offsets: Ints

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> Self:
        offsets = np.fromiter(accumulate(map(len, texts), initial=0), np.int64, len(texts) + 1)
        return cls(np.frombuffer(bytearray().join(texts), np.uint8), offsets)

    @classmethod
    def blank(cls, count: int) -> Self:
        return cls(_NO_TEXT, np.zeros(count + 1, np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence["Texts"]) -> "Texts":
        if len(parts) == 1:
            return parts[0]
        data = [part.data for part in parts]
        offsets = [
            part.offsets[1:] + at for part, at in zip(parts, accumulate(map(len, data), initial=0), strict=False)
        ]
        return cls(np.concatenate([_NO_TEXT, *data]), np.concatenate([_START, *offsets]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + self.offsets.nbytes

    def take(self, positions: Ints) -> "Texts":
        positions = np.ascontiguousarray(positions, np.int64)
        offsets = np.empty(len(positions) + 1, np.int64)
        data = np.empty(kernels.measure(self.offsets, positions, offsets), np.uint8)
        if len(positions) < threads.WORTH_SPLITTING:
            kernels.gather(self.data, self.offsets, positions, data)
        else:
            threads.run_in_slices(
                lambda some: kernels.gather(self.data, self.offsets, positions[some], data[offsets[some.start] :]),
                len(positions),
            )
        return Texts(data, offsets)

    def spread(self, positions: Ints, count: int) -> "Texts":
        """`count` texts: these at those ascending positions, and blanks elsewhere."""
        if len(positions) == count:
            return self
        if not len(self.data):
            return Texts.blank(count)
        offsets = np.zeros(count + 1, np.int64)
        offsets[positions + 1] = np.diff(self.offsets)
        return Texts(self.data, offsets.cumsum())

    def filled(self, others: "Texts") -> "Texts":
        """These texts, with the other one of the same row in place of each blank."""
        is_blank = self.offsets[1:] == self.offsets[:-1]
        if not (len(others.data) and is_blank.any()):
            return self
        return Texts.concatenate([self, others]).take(np.arange(len(self)) + is_blank * len(self))

    def slice(self, start: int, stop: int) -> "Texts":
        offsets = self.offsets[start : stop + 1]
        return Texts(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])

    def bytes_of(self, positions: Ints) -> int:
        if len(positions) == 1:
            return self.offsets.item(positions[0] + 1) - self.offsets.item(positions[0])
        return int(self._offsets_of(positions)[-1])

    def _offsets_of(self, positions: Ints) -> Ints:
        """The offsets that these texts would have side by side."""
        offsets = np.empty(len(positions) + 1, np.int64)
        kernels.measure(self.offsets, np.ascontiguousarray(positions, np.int64), offsets)
        return offsets

    def bytes_between(self, start: int, stop: int) -> int:
        return int(self.offsets[stop] - self.offsets[start])

    def end_within(self, start: int, size: int) -> int:
        """Where the texts from `start` on end if they may take `size` bytes. At least one text is included."""
        return max(start + 1, int(self.offsets.searchsorted(self.offsets[start] + size, "right")) - 1)

    def split(self, positions: Ints, size: int) -> Iterator[Ints]:
        """`positions` in runs whose texts take at most `size` bytes, or are a single text."""
        sizes, start = Texts(_NO_TEXT, self._offsets_of(positions)), 0
        while start < len(positions):
            stop = sizes.end_within(start, size)
            yield positions[start:stop]
            start = stop

    def to_bytes(self) -> list[bytes]:
        data = self.data.tobytes()
        return [data[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def tolist(self) -> list[str]:
        if len(self.offsets) == 2:  # No kernel, which would hand the GIL over.
            return [self.data.tobytes().decode()]
        strings: list[str] = orjson.loads(self.json_strings())
        return strings

    def json_strings(self) -> bytes:
        """A JSON array of the texts as strings."""
        out = np.empty(6 * len(self.data) + 3 * len(self) + 2, np.uint8)
        return out[: kernels.join_strings(self.data, self.offsets, out)].tobytes()

    def json_values(self, blank: bytes = b"{}") -> bytes:
        """A JSON array of texts that are JSON already, with `blank` for the empty ones."""
        out = np.empty(len(self.data) + (len(blank) + 1) * len(self) + 2, np.uint8)
        filler = np.frombuffer(bytearray(blank), np.uint8)
        return out[: kernels.join_values(self.data, self.offsets, filler, out)].tobytes()

    def parsed(self, blank: bytes = b"{}") -> list[Any]:
        """Texts that are JSON as Python objects, with `blank` for the empty ones."""
        values: list[Any] = orjson.loads(self.json_values(blank))
        return values
