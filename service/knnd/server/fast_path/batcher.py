"""Small requests for inline routes, answered together.

Most of the cost of a single query is per search, not per query: Python's overhead in few dimensions, and reading the
index from memory in many. So queries that are waiting at the same moment, and differ only in their vectors or ids,
share one search. None is ever held back to wait for company.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from knnd.errors import UnavailableError
from knnd.model.searches import One
from knnd.server import handling, replies
from knnd.server.handling import Arguments
from knnd.server.replies import Reply
from knnd.server.routing import Match
from knnd.server.service import Call, Service

_GROUP = 32


@dataclass(slots=True, eq=False)
class Ticket:
    match: Match
    headers: Mapping[bytes, bytes]
    body: bytes
    began: float
    respond: Callable[["Ticket", Reply | None], None]  # None: this request has to take the general path.
    is_wanted: bool = True


class _Parsed(NamedTuple):
    ticket: Ticket
    call: Call
    arguments: Arguments


class Gatherer:
    """Lives on the event loop."""

    def __init__(self, service: Service, parallel_searches: int) -> None:
        self._service, self._parallel_searches = service, parallel_searches
        self._lane = service.lanes["quick"]
        self._arrived: list[Ticket] = []
        self._waiting: dict[Hashable, list[_Parsed]] = {}
        self._running: Counter[Hashable] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()

    def submit(self, ticket: Ticket) -> None:
        if not self._arrived:  # This runs once the loop has read from every connection that is ready.
            asyncio.get_running_loop().call_soon(self._sort_arrivals)
        self._arrived.append(ticket)

    def _sort_arrivals(self) -> None:
        tickets, self._arrived = self._arrived, []
        kinds = {}
        for ticket in tickets:
            try:
                call = self._service.admit(ticket.match, ticket.headers)
                arguments = handling.read_arguments(call, b"", ticket.body)
                kind = (call.name, arguments["body"].batch_key()) if call.route.gathers else ticket
                waiting = kinds[kind] = self._waiting.setdefault(kind, [])
            except Exception as error:
                ticket.respond(ticket, replies.failure(error))
                continue
            if len(waiting) < self._lane.limit:
                waiting.append(_Parsed(ticket, call, arguments))
            else:
                ticket.respond(ticket, None)
        for kind in kinds:
            self._start(kind)

    def _start(self, kind: Hashable) -> None:
        while (waiting := self._waiting.get(kind)) and self._running[kind] < self._parallel_searches:
            group = [each for each in waiting[:_GROUP] if each.ticket.is_wanted]
            del waiting[:_GROUP]
            if not waiting:
                del self._waiting[kind]
            if not group:
                continue
            try:
                outcome = handling.attempt(*_joined(group))
            except Exception as error:
                outcome = _failures(error, len(group))
            if outcome == "quick":
                self._running[kind] += 1
                task = asyncio.create_task(self._search_on_a_thread(kind, group))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
            else:
                _respond(group, outcome if isinstance(outcome, list) else [])

    async def _search_on_a_thread(self, kind: Hashable, group: list[_Parsed]) -> None:
        try:
            with self._lane.holding(index=group[0].call.name):
                answers = await self._lane.run(partial(_run, group), group[0].call.name)
        except UnavailableError as overload:
            answers = [replies.failure(overload)] * len(group)
        self._running[kind] -= 1
        if not self._running[kind]:
            del self._running[kind]
        self._start(kind)
        _respond(group, answers)


def _joined(group: list[_Parsed]) -> tuple[Call, Arguments]:
    """The last call's view is the newest, so it shows every write that any of the callers has seen."""
    _, call, arguments = group[-1]
    call.gathered = len(group)
    return call, {"body": One.joined([each.arguments["body"] for each in group])} if len(group) > 1 else arguments


def _run(group: list[_Parsed]) -> list[Reply]:
    try:
        return handling.run(*_joined(group))
    except Exception as error:
        return _failures(error, len(group))


def _failures(error: Exception, requests: int) -> list[Reply]:
    """One bad vector must not fail the others: a group that failed gets no replies, and is retried singly."""
    return [replies.failure(error)] if requests == 1 else []


def _respond(group: list[_Parsed], answers: list[Reply]) -> None:
    for (ticket, _, _), reply in zip_longest(group, answers):
        ticket.respond(ticket, reply if reply and reply.rest is None else None)
