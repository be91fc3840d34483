"""The names of features and columns."""

import unicodedata
from collections.abc import Iterable
from typing import Any


def folded(name: str) -> str:
    """The form in which names are compared."""
    return unicodedata.normalize("NFC", name.strip()).casefold()


def is_same(name: str, known: str | None) -> bool:
    return known is not None and folded(name) == folded(known)


def are_same(names: list[str], known: list[str]) -> bool:
    return names == known or list(map(folded, names)) == list(map(folded, known))


def spellings(known: str | None, names: Iterable[Any]) -> list[str]:
    """Those of `names` that stand for `known`, the exact one first."""
    same = [name for name in names if isinstance(name, str) and is_same(name, known)] if known else []
    return sorted(same, key=lambda name: name != known)


def rename(objects: list[dict[str, Any]], column: str | None, key: str | None) -> None:
    """Move what each object holds under any spelling of `column` to `key`, unless it has that key already."""
    if column and key and (names := spellings(column, set().union(*objects))) not in ([], [key]):
        rank = {name: position for position, name in enumerate(names)}
        for item in objects:
            if key not in item and (present := item.keys() & rank.keys()):
                item[key] = item.pop(min(present, key=rank.__getitem__))
