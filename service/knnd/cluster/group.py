"""The shards of one index, as its views reach them."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from knnd.algorithms.protocol import Request
from knnd.arrays import Floats
from knnd.cluster import merging, reads
from knnd.cluster.link import Lane, Link
from knnd.cluster.messages import Moment, Read, ShardLostError
from knnd.cluster.sharing import SharedCalls
from knnd.cluster.worker import Call, Result, Worker, call
from knnd.index.points import Columns
from knnd.index.store import Found


class Question(NamedTuple):
    """A search without its queries. Searches that ask the same go through a shard as one batch."""

    moment: Moment
    changed_at: tuple[int, ...]
    where: bytes
    request: Request
    columns: Columns


class HeldViews:
    """The views that are still in use, and whose points the shards must therefore keep."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._moments: WeakKeyDictionary[object, Moment] = WeakKeyDictionary()

    def add(self, view: object, moment: Moment) -> None:
        with self._lock:
            self._moments[view] = moment

    def __call__(self) -> frozenset[Moment]:
        with self._lock:
            return frozenset(self._moments.values())


class Group:
    def __init__(self, links: Sequence[Link]) -> None:
        self.links = links
        self.held = HeldViews()
        self._shared: SharedCalls[tuple[Question, Floats], Found] = SharedCalls()

    def read(self, wanted: Mapping[int, Read]) -> list[Any]:
        """Each of these shards answers its own read."""
        calls = {self.links[number]: call(Worker.read, [read]) for number, read in wanted.items()}
        return [answer for [answer] in _gathered("long", calls)]

    def read_all(self, read: Read) -> list[Any]:
        return [answer for [answer] in _gathered("long", dict.fromkeys(self.links, call(Worker.read, [read])))]

    def search(self, question: Question, queries: Floats) -> Found:
        return self._search_all([(question, queries)], "long")[0]

    def search_with_others(self, question: Question, queries: Floats) -> Found:
        return self._shared.answer((question, queries), self._search_all)

    def _search_all(self, jobs: Sequence[tuple[Question, Floats]], lane: Lane = "quick") -> list[Found]:
        batches: dict[Question, list[Floats]] = defaultdict(list)
        for question, queries in jobs:
            batches[question].append(queries)
        message = call(Worker.read, [_search_of(question, parts) for question, parts in batches.items()])
        by_question = zip(*_gathered(lane, dict.fromkeys(self.links, message)), strict=True)
        found = {
            question: merging.merged(parts, question.request.k)
            for question, parts in zip(batches, by_question, strict=True)
        }
        answers, starts = [], dict.fromkeys(batches, 0)
        for question, queries in jobs:
            answers.append(merging.cut(found[question], starts[question], starts[question] + len(queries)))
            starts[question] += len(queries)
        return answers


def _search_of(question: Question, parts: Sequence[Floats]) -> Read:
    moment, changed_at, where, request, columns = question
    queries = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return Read(moment, changed_at, where, reads.search, (queries, request, columns))


def _gathered(lane: Lane, calls: Mapping[Link, Call[Result]]) -> list[Result]:
    """Every shard's result, or a refusal: never some of them. A shard that is lost gets one more chance."""
    results: dict[Link, Result] = {}
    for _ in range(2):
        missing = [link for link in calls if link not in results]
        for link in missing:
            link.wait_until_up()
        for link, result in [(link, link.send(lane, calls[link])) for link in missing]:
            try:
                results[link] = result()
            except ShardLostError as error:
                link.mark_down(error)
        if len(results) == len(calls):
            return [results[link] for link in calls]
    raise next(link for link in calls if link not in results).refusal()
