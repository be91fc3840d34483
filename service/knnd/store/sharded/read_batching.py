"""Letting small reads that wait at the same time share one call to each shard."""

import copy
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from knnd.store.sharded.messages import Read

Answer = Sequence[Any]  # From each shard.

_CALLS = 2  # One can be prepared or merged while the other is with the shards.


@dataclass
class _Ticket:
    read: Read
    woken: threading.Lock = field(default_factory=threading.Lock)
    leads: "list[_Ticket] | None" = None
    answers: list[Answer] = field(default_factory=list)
    failure: BaseException | None = None


class ReadBatcher:
    """Keeps the calls under way to a few, and sends the reads that wait for one together. None waits for company."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls = 0
        self._waiting: list[_Ticket] = []

    def answer(self, read: Read, answer_all: Callable[[Sequence[Read]], Sequence[Answer]]) -> Answer:
        """Answer a read. The first of those who wait calls `answer_all` for them all, and they share any failure."""
        ticket = _Ticket(read)
        ticket.woken.acquire()
        with self._lock:
            if self._calls < _CALLS:
                self._calls += 1
                ticket.leads = []
            else:
                self._waiting.append(ticket)
        if ticket.leads is None:
            ticket.woken.acquire()
        if ticket.leads is not None:
            return self._lead(read, ticket.leads, answer_all)
        if ticket.failure:
            raise copy.copy(ticket.failure)
        return ticket.answers[0]

    def _lead(
        self, read: Read, others: list[_Ticket], answer_all: Callable[[Sequence[Read]], Sequence[Answer]]
    ) -> Answer:
        try:
            own, *answers = answer_all([read, *(other.read for other in others)])
            for other, answer in zip(others, answers, strict=True):
                other.answers.append(answer)
            return own
        except BaseException as error:
            for other in others:
                other.failure = copy.copy(error)
            raise
        finally:
            self._hand_over()
            for other in others:
                other.woken.release()

    def _hand_over(self) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, []
            self._calls -= not waiting
        if waiting:
            waiting[0].leads = waiting[1:]
            waiting[0].woken.release()
