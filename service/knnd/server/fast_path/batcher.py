"""Small searches, answered together.

Most of the cost of a single query is per search, not per query: Python's overhead in few dimensions, and reading the
index from memory in many. So queries that are waiting at the same moment, and whose plans have one batch key, share a
search. None is ever held back to wait for company.
"""

import asyncio
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import zip_longest

from starlette.routing import compile_path

from knnd.engine.answers import Answer
from knnd.engine.plans import Plan
from knnd.errors import KnndError, UnavailableError
from knnd.model import operations
from knnd.model.fields import Request
from knnd.resources import threads
from knnd.server import replies
from knnd.server.fast_path.speculation import Speculator
from knnd.server.fast_path.tickets import Address, Ticket
from knnd.server.replies import Reply
from knnd.server.service import Call, Service

_GROUP = 32
_SHORT_CUTS = [
    (compile_path(each.path)[0], each)
    for each in operations.ALL
    if each.workload == "search" or each is operations.WRITE_VECTORS
]


@dataclass(slots=True)
class _Planned:
    ticket: Ticket
    call: Call
    request: Request
    plan: Plan


@lru_cache(maxsize=256)
def address_of(method: bytes, url: bytes) -> Address | None:
    """The search or write that a plain URL asks for, if any. Escapes and query strings are left to the routes."""
    if b"%" in url or b"?" in url or not url.isascii():
        return None
    for pattern, operation in _SHORT_CUTS:
        if method.decode() == operation.method and (match := pattern.match(url.decode())):
            return Address(operation, **match.groupdict())
    return None


class Batcher:
    """Plans the requests that arrive in one turn of the event loop, and runs those that are alike as one."""

    def __init__(self, service: Service) -> None:
        self._service, self._parallel_searches = service, threads.thread_count() // 2 or 1
        self._pool = service.pools["quick"]
        self._speculator = Speculator(self._plan)
        self._arrived: list[Ticket] = []
        self._waiting: dict[Hashable, list[_Planned]] = {}
        self._running: Counter[Hashable] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()

    def submit(self, ticket: Ticket) -> None:
        if not self._arrived:  # This runs once the loop has read from every connection that is ready.
            asyncio.get_running_loop().call_soon(self._sort_arrivals)
        self._arrived.append(ticket)

    def _sort_arrivals(self) -> None:
        tickets, self._arrived = self._arrived, []
        if freshness := self._service.freshness:
            self._speculator.submit(freshness, tickets)
        else:
            self._plan(tickets)

    def _plan(self, tickets: list[Ticket], outage: KnndError | None = None) -> None:
        service, keys = self._service, {}
        for ticket in tickets:
            operation, name, point = ticket.address
            try:
                if outage and service.freshness:
                    service.freshness.check_may_go_on(operation, ticket.headers, outage)
                caller = service.guard.admit(ticket.headers, operation.access)
                call = service.call(operation, caller, name, point, ticket.headers)
                request = call.request(b"", ticket.body)
                plan = call.plan(request)
                key = plan.batch_key() or ticket
                waiting = keys[key] = self._waiting.setdefault(key, [])
            except Exception as error:
                ticket.respond(ticket, replies.failure(error))
                continue
            if len(waiting) < self._pool.limit:
                waiting.append(_Planned(ticket, call, request, plan))
            else:
                ticket.respond(ticket, None)
        for key in keys:
            self._start(key)

    def _start(self, key: Hashable) -> None:
        while (waiting := self._waiting.get(key)) and self._running[key] < self._parallel_searches:
            group = [each for each in waiting[:_GROUP] if each.ticket.is_wanted]
            del waiting[:_GROUP]
            if not waiting:
                del self._waiting[key]
            if group:
                self._answer(key, group)

    def _answer(self, key: Hashable, group: list[_Planned]) -> None:
        try:
            _check_keys(group)
            plan = group[-1].plan.joined([each.plan for each in group[:-1]]) if len(group) > 1 else group[0].plan
            answers = self._service.run_inline(plan, len(group))
            if answers is None and self._service.pool_for(plan, len(group)) == "quick":
                self._running[key] += 1
                task = asyncio.create_task(self._search_on_a_thread(key, group, plan))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
                return
            outcome = _replies(group, answers or [])
        except Exception as error:
            outcome = _failures(error, len(group))
        _respond(group, outcome)

    async def _search_on_a_thread(self, key: Hashable, group: list[_Planned], plan: Plan) -> None:
        index = group[0].call.target.asked
        try:
            with self._pool.holding(index=index):
                outcome = await self._pool.run(partial(_run, group, plan), index)
        except UnavailableError as overload:
            outcome = [replies.failure(overload)] * len(group)
        self._running[key] -= 1
        if not self._running[key]:
            del self._running[key]
        self._start(key)
        _respond(group, outcome)


def _run(group: list[_Planned], plan: Plan) -> list[Reply]:
    try:
        _check_keys(group)
        return _replies(group, plan.run())
    except Exception as error:
        return _failures(error, len(group))


def _check_keys(group: list[_Planned]) -> None:
    for each in group:
        each.call.check_key()


def _replies(group: list[_Planned], answers: list[Answer]) -> list[Reply]:
    return [each.call.reply(each.request, answer) for each, answer in zip(group, answers, strict=False)]


def _failures(error: Exception, requests: int) -> list[Reply]:
    """One bad vector or key must not fail the others: a group that failed gets no replies, and is tried singly."""
    return [replies.failure(error)] if requests == 1 else []


def _respond(group: list[_Planned], outcome: list[Reply]) -> None:
    for each, reply in zip_longest(group, outcome):
        each.ticket.respond(each.ticket, reply if reply and reply.rest is None else None)
