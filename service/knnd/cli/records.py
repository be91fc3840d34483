"""A record on the command line: `name=value` words, or one JSON object."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from knnd.cli.options import UsageError, json_value, number
from knnd.model.names import folded

if TYPE_CHECKING:
    from knnd.client.types import Description

_BOOLEANS = {"true": True, "false": False}


def is_record(words: Sequence[str]) -> bool:
    """A file's name may hold an equals sign too, so a file that exists comes first."""
    if len(words) == 1 and os.path.exists(words[0]):  # noqa: PTH110  Path raises on a long word.
        return False
    return any("=" in word or word.startswith("{") for word in words)


def record_of(words: Sequence[str], index: "Description") -> Any:
    if words[0].startswith("{"):
        try:
            return json_value(" ".join(words))
        except ValueError as error:
            raise UsageError(f"the record: {error}") from None
    record: dict[str, Any] = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals or name in record:
            raise UsageError(f"{word!r} {'names a feature again' if equals else 'is not of the form name=value'}")
        known = [each["value"] for each in index["categories"] or () if folded(each["feature"]) == folded(name)]
        record[name] = _value(text, known)
    return record


def _value(text: str, categories: Sequence[Any]) -> Any:
    """Nothing after the equals sign is a gap. Categories compare as text, so their digits stay as typed."""
    if text in categories or (categories and text.removeprefix("-").isdecimal()):
        return text
    if text in ("", "null"):
        return None
    with suppress(ValueError):
        return number(text)
    return _BOOLEANS.get(text.lower(), text)
