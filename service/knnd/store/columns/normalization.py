"""Strings that filters take as equal though their bytes differ: forms of Unicode, and spellings of an instant."""

import re
import unicodedata
from typing import NamedTuple, Self

import numpy as np
import orjson

from knnd.kernels.columns import instants
from knnd.model.arrays import Floats, Ints
from knnd.store.texts import Texts

_FIRST_COMBINING_BYTE = 0xCC  # Text without such a byte is all below U+0300, and so composed already.
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')


class Instants(NamedTuple):
    """Some JSON values, read as ISO 8601 dates and times."""

    seconds: Ints
    fractions: Ints

    @classmethod
    def of(cls, texts: Texts) -> Self:
        parsed = cls(np.empty(len(texts), np.int64), np.empty(len(texts), np.int64))
        instants.parse(texts.data, texts.offsets, *parsed)
        return parsed

    def rounded(self) -> Floats:
        """Seconds since 1970, or NaN for a value that is no instant. Close instants may round to the same."""
        rounded = self.seconds + self.fractions / instants.FRACTIONS_PER_SECOND
        rounded[self.fractions == instants.NO_INSTANT] = np.nan
        return rounded

    def exact(self) -> list[tuple[int, int]]:
        """Each instant as a pair that compares without rounding."""
        return list(zip(self.seconds.tolist(), self.fractions.tolist(), strict=True))


def composed(text: str) -> str:
    """The text in Unicode's composed form, NFC."""
    return unicodedata.normalize("NFC", text)


def all_composed(texts: Texts) -> bool:
    """Whether composing would change none of the texts."""
    return texts.data.max(initial=0) < _FIRST_COMBINING_BYTE or unicodedata.is_normalized(
        "NFC", texts.data.tobytes().decode()
    )


def composed_json(texts: Texts, only_keys: bool = False) -> Texts:
    """These JSON texts with their strings composed."""

    def rewritten(string: re.Match[bytes]) -> bytes:
        if string[0].isascii() or (only_keys and not string.string.startswith(b":", string.end())):
            return string[0]
        # Composing the JSON itself would put an accent on the letter of an escape.
        return bytes(memoryview(orjson.dumps(composed(orjson.loads(string[0])))))

    return texts if all_composed(texts) else Texts.of([_STRING.sub(rewritten, text) for text in texts.to_bytes()])
