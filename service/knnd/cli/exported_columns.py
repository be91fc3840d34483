"""How a column of JSON values is spelt in CSV, so that an import gives the same values back."""

import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any

import orjson

from knnd.cli import spreadsheet

ABSENT = object()  # Stands for a field that a point lacks.
_LIKE_NO_TEXT = re.compile(r"[-+0-9.,eE]+|(?i:true|false)")
_JSON_START = re.compile(r'[-0-9"\[{]|(?:true|false|null)$')


@dataclass
class ExportedColumn:
    """A column is plain if it is all numbers or all ordinary text. Otherwise its cells are JSON, for `parse_json`."""

    is_odd: bool = False
    _kinds: set[type] = field(default_factory=set)
    _has_words: bool = False

    def see(self, values: list[Any]) -> None:
        """Take note of some of the column's values. All must be seen before any is spelt."""
        kinds = set(map(type, values)) - {type(None)}
        self._kinds |= kinds
        if kinds == {str}:
            texts = set(values) - {None}
            self.is_odd = self.is_odd or not all(map(_survives, texts))
            self._has_words = self._has_words or not all(map(_LIKE_NO_TEXT.fullmatch, texts))
        elif kinds <= {int, float}:
            self.is_odd = self.is_odd or any(type(value) is int and value >= 2**63 for value in values)

    @property
    def is_json(self) -> bool:
        is_plain = self._has_words if self._kinds == {str} else self._kinds and self._kinds <= {int, float}
        return self.is_odd or not is_plain

    def cells(self, values: list[Any]) -> list[str]:
        return spreadsheet.cells(list(map(_as_json_cell, values)) if self.is_json else values)


def _survives(text: str) -> bool:
    """Whether an import leaves this cell as it is."""
    is_bare = text == text.strip() and bool(text.strip(",; \n"))
    return is_bare and text.replace("\n", "").isprintable() and unicodedata.is_normalized("NFC", text)


def _as_json_cell(value: Any) -> str | None:
    """Text needs no quotes unless it would be taken for JSON."""
    if value is ABSENT:
        return None
    is_bare = isinstance(value, str) and _survives(value) and not _JSON_START.match(value)
    return value if is_bare else orjson.dumps(value).decode()
