"""Letting concurrent small jobs share a call. A job never waits for company, only for a free call."""

import copy
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Job = TypeVar("Job")
Answer = TypeVar("Answer")

_CALLS = 2  # One can be prepared or merged while the other is with the shards.


@dataclass
class _Ticket(Generic[Job, Answer]):
    job: Job
    woken: threading.Lock = field(default_factory=threading.Lock)
    leads: "list[_Ticket[Job, Answer]] | None" = None
    answers: list[Answer] = field(default_factory=list)
    failure: BaseException | None = None


class SharedCalls(Generic[Job, Answer]):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls = 0
        self._waiting: list[_Ticket[Job, Answer]] = []

    def answer(self, job: Job, answer_all: Callable[[Sequence[Job]], Sequence[Answer]]) -> Answer:
        """The first of those who wait calls `answer_all` for them all, and they share any failure."""
        ticket: _Ticket[Job, Answer] = _Ticket(job)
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
            return self._lead(job, ticket.leads, answer_all)
        if ticket.failure:
            raise copy.copy(ticket.failure)
        return ticket.answers[0]

    def _lead(
        self, job: Job, others: list[_Ticket[Job, Answer]], answer_all: Callable[[Sequence[Job]], Sequence[Answer]]
    ) -> Answer:
        try:
            own, *answers = answer_all([job, *(other.job for other in others)])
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
