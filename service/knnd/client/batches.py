"""Searches and predictions for any number of rows: cut into requests, sent side by side, joined again."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from knnd.client import columns
from knnd.client.base import BaseClient
from knnd.client.calls import Call, index_path, json_body
from knnd.client.types import ClassifiedBatch, FoundBatch, Ids, Progress, RegressedBatch
from knnd.errors import ConflictError, KnndError
from knnd.model.arrays import Array

Answer = dict[str, Any]

_ROWS = 65_536
_NEIGHBORS = 400_000  # In one response: enough to pay for the call, and few enough to stay in the CPU's cache.
_NEIGHBORS_PER_VOTE = 2_000_000
_USUAL_K = 10
_CURED_BY_FEWER_ROWS = ("too_large", "too_many_neighbors", "too_many_results")


class Batch:
    def __init__(
        self, client: BaseClient, name: str, vectors: ArrayLike | None, ids: "Ids | None", progress: Progress | None
    ) -> None:
        self._client, self._name, self._progress = client, name, progress
        self._given = columns.given({"vectors": vectors, "ids": ids})
        self._total = len(next(iter(self._given.values())))
        self._finished: list[int] = []

    async def answers(
        self, route: str, options: Mapping[str, Any], neighbors: int, read: Callable[[Answer], Answer]
    ) -> list[Answer]:
        """What `read` makes of each response, in the order of the rows. A request finds about `neighbors`."""
        path = index_path(self._name, f"/{route}/batch")

        async def ask(rows: range) -> list[Answer]:
            part = columns.written(self._given, slice(rows.start, rows.stop))
            try:
                answer = await self._client.send(Call("POST", path, json_body(part | dict(options)), repeatable=True))
            except KnndError as error:
                if error.code not in _CURED_BY_FEWER_ROWS or len(rows) < 2:
                    error.renumber_rows(rows.start)
                    raise
            else:
                self._report(len(rows))
                return [read(answer)]
            return await ask(rows[: len(rows) // 2]) + await ask(rows[len(rows) // 2 :])

        parts = await self._client.overlap(ask, self._cut(options.get("k"), neighbors))
        return [answer for part in parts for answer in part]

    def _cut(self, k: Any, neighbors: int) -> list[range]:
        most = min(_ROWS, neighbors // (int(k) if isinstance(k, int | np.integer) and k > 0 else _USUAL_K))
        if isinstance(vectors := self._given.get("vectors"), np.ndarray) and vectors.size:
            most = min(most, self._client.chunk_bytes * 2 // 3 // vectors[0].nbytes)  # Base64 adds a third.
        count = max(1, -(-self._total // max(1, most)))
        return [range(self._total * part // count, self._total * (part + 1) // count) for part in range(count)]

    def _report(self, rows: int) -> None:
        self._finished.append(rows)  # Atomic, unlike +=.
        if self._progress:
            self._progress(sum(self._finished), self._total)


async def query(batch: Batch, options: Mapping[str, Any]) -> FoundBatch:
    answers = await batch.answers("query", {**options, "packed": True}, _NEIGHBORS, _read_columns)
    flat = {name: _joined(answers, name) for name in answers[0] if name != "exact"}
    counts, ragged = flat.pop("counts"), options.get("radius") is not None
    found = {name: columns.by_query(values, counts, ragged) for name, values in flat.items()}
    return cast("FoundBatch", {**found, "exact": _exact(answers)})


async def classify(batch: Batch, options: Mapping[str, Any]) -> ClassifiedBatch:
    answers = await batch.answers("classify", options, _NEIGHBORS_PER_VOTE, _read_votes)
    result = ClassifiedBatch(
        labels=_joined(answers, "labels"), confidence=_joined(answers, "confidence"), exact=_exact(answers)
    )
    if "probabilities" in answers[0]:
        classes = answers[0]["classes"]
        if any(answer["classes"] != classes for answer in answers):
            raise ConflictError("the index's classes changed while the batch ran; ask again", "classes_changed")
        result["classes"], result["probabilities"] = columns.read(classes), _joined(answers, "probabilities")
    return result


async def regress(batch: Batch, options: Mapping[str, Any]) -> RegressedBatch:
    answers = await batch.answers("regress", options, _NEIGHBORS_PER_VOTE, _read_columns)
    return {"values": _joined(answers, "values"), "exact": _exact(answers)}


def _read_columns(answer: Answer) -> Answer:
    return {
        name: columns.read(values) if isinstance(values, list | dict) else values for name, values in answer.items()
    }


def _read_votes(answer: Answer) -> Answer:
    """Each winner is a position in `classes`, or -1 without a neighbour."""
    winners, classes = answer["winners"], answer["classes"]
    labels = columns.read([*classes, None] if (winners < 0).any() else classes)
    return answer | {"labels": labels[winners]}


def _exact(answers: Sequence[Answer]) -> bool:
    return all(answer["exact"] for answer in answers)


def _joined(answers: Sequence[Answer], name: str) -> Array:
    return columns.joined([answer[name] for answer in answers])
