"""Imports that are sent again. The receipt keeps the counts and the columns' roles, and so no value of a point."""

import hashlib
from pathlib import Path

import orjson

from knnd.engine.answers import Answer
from knnd.engine.idempotency import Attempt, RepeatedError
from knnd.engine.index import Index
from knnd.model.imports import Import

_NOTE = "An earlier request with this idempotency key imported the file, so nothing was changed now."


def attempt_at(attempt: Attempt, request: Import, file: Path) -> Attempt:
    """The attempt, told apart by the options and the whole file, neither of which is in a JSON body."""
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").digest()
    options = orjson.dumps(request.model_dump(mode="json", exclude_none=True), option=orjson.OPT_SORT_KEYS)
    return attempt.covering(digest + options)


def details(read: Answer, kept: int) -> bytes:
    """For the receipt. `read` has `imported`, `skipped` and `columns`; `kept` is the earlier points, unless cleared."""
    return orjson.dumps([read, kept])


def answer(read: Answer, kept: int, count: int, index: Index) -> Answer:
    """The result of an import that left `count` points, without its classes and notes."""
    added, dimension = count - kept, index.view.state.settings.dimension
    counts = {"imported": read["imported"], "added": added, "replaced": read["imported"] - added}
    return counts | {"skipped": read["skipped"], "count": count, "dimension": dimension, "columns": read["columns"]}


def first_answer(index: Index | None, attempt: Attempt | None) -> Answer | None:
    """What the import answered when it was stored, or None if it is new."""
    if index and attempt:
        try:
            attempt.check_is_new(index.view)
        except RepeatedError as repeat:
            read, kept = orjson.loads(repeat.done.tally.details)
            return answer(read, kept, repeat.done.size(), index) | {"notes": [_NOTE]}
    return None
