"""Searches and predictions for any number of rows: cut into requests, sent side by side, joined again."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from knnd.client import columns
from knnd.client.calls import Call, as_json, with_finite_radius
from knnd.client.columns import Column
from knnd.client.door import Door
from knnd.errors import ConflictError, KnndError

Answer = dict[str, Any]

_ROWS = 65_536
_NEIGHBORS = 400_000  # In one response: enough to pay for the call, and few enough to stay in the CPU's cache.
_NEIGHBORS_PER_VOTE = 2_000_000
_USUAL_K = 10
_SAMPLE_ROWS = 64
_CURED_BY_FEWER_ROWS = ("too_large", "too_many_neighbors", "too_many_results")


async def ask(door: Door, call: Call) -> Answer:
    """The result of a batch, with an entry for each row in each of its arrays."""
    return _joined(await in_parts(door, call), ragged=call.fields.get("radius") is not None)


async def in_parts(door: Door, call: Call) -> list[Answer]:
    """The compact answers to a batch's requests, in order. There is at least one."""
    call, given = call._replace(fields=with_finite_radius(call.fields)), columns.given(call.fields)
    total, finished = len(next(iter(given.values()))), []
    if hasattr(radius := call.fields.get("radius"), "__len__") and getattr(radius, "ndim", 1) != 0:
        given["radius"] = columns.radii(radius, total)

    async def ask_about(rows: range) -> list[Answer]:
        try:
            answer = await door.call(call._replace(fields={**call.fields, **columns.sliced(given, rows)}))
        except KnndError as error:
            if error.code not in _CURED_BY_FEWER_ROWS or len(rows) < 2:
                error.renumber_rows(rows.start)
                raise
        else:
            finished.append(len(rows))  # Atomic, unlike +=.
            if call.progress:
                call.progress(sum(finished), total)
            return [answer]
        return await ask_about(rows[: len(rows) // 2]) + await ask_about(rows[len(rows) // 2 :])

    parts = await door.overlap(ask_about, _cut(door, call, given, total))
    return [answer for part in parts for answer in part]


def _cut(door: Door, call: Call, given: Mapping[str, Column], total: int) -> list[range]:
    if door.chunk_bytes is None and call.progress is None:
        return [range(total)]
    k, neighbors = call.fields.get("k"), _NEIGHBORS if "counts" in call.operation.arrays else _NEIGHBORS_PER_VOTE
    most = min(_ROWS, neighbors // (int(k) if isinstance(k, int | np.integer) and k > 0 else _USUAL_K))
    if door.chunk_bytes and isinstance(vectors := given.get("vectors"), np.ndarray) and vectors.size:
        most = min(most, door.chunk_bytes * 2 // 3 // vectors[0].nbytes)  # Base64 adds a third.
    if door.chunk_bytes and total and "records" in given:
        sample = given["records"][:: -(-total // _SAMPLE_ROWS)]
        most = min(most, door.chunk_bytes * 2 // 3 * len(sample) // len(as_json("records", sample)))
    count = max(1, -(-total // max(1, most)))
    return [range(total * part // count, total * (part + 1) // count) for part in range(count)]


def _joined(answers: list[Answer], ragged: bool) -> Answer:
    """One result from the compact answers to its requests."""
    exact = all([answer.pop("exact") for answer in answers])  # noqa: C419
    result: Answer = {}
    if "winners" in answers[0]:
        classes = [_read_winners(answer) for answer in answers]
        if "probabilities" in answers[0]:
            if any(others.tolist() != classes[0].tolist() for others in classes):
                raise ConflictError("the index's classes changed while the batch ran; ask again", "classes_changed")
            result["classes"] = classes[0]
    flat = {name: columns.joined([answer[name] for answer in answers]) for name in answers[0]}
    if (counts := flat.pop("counts", None)) is not None:
        flat = columns.by_query(flat, counts, ragged)
    return {**flat, **result, "exact": exact}


def _read_winners(answer: Answer) -> Any:
    """Turn `winners`, which are positions in `classes` or -1, into `labels`. Returns the classes."""
    winners, classes = answer.pop("winners"), answer.pop("classes")
    answer["labels"] = (columns.read([*classes.tolist(), None]) if (winners < 0).any() else classes)[winners]
    return classes
