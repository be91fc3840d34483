"""Cursors: where a page ended, as text that is safe in a URL."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson

from knnd.errors import InvalidInputError, Place


def text(position: Any) -> str:
    return base64.urlsafe_b64encode(orjson.dumps(position)).decode()


@contextmanager
def reading(cursor: str) -> Iterator[Any]:
    """The position that a cursor holds. If the block finds it of the wrong form, the cursor is refused."""
    try:
        yield orjson.loads(base64.urlsafe_b64decode(cursor))
    except (ValueError, TypeError):
        raise InvalidInputError((Place("cursor"), " is not one that this index gave out"), "invalid_cursor") from None
