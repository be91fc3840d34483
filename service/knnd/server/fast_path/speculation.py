"""Searching while the shared database is being asked whether this server is up to date.

The replies are held back. They are sent only if the server proves to be up to date in the very state that it had
before the search. Otherwise the requests start again, with the check of their keys.
"""

from collections.abc import Callable

from knnd.errors import KnndError
from knnd.model import operations
from knnd.server.fast_path.tickets import Ticket
from knnd.server.freshness import Freshness
from knnd.server.replies import Reply

Start = Callable[[list[Ticket], KnndError | None], None]  # Plans and answers tickets, perhaps during an outage.

_MISSES = 3


class Speculator:
    """Starts tickets ahead of their survey, unless the server was behind at the last few."""

    def __init__(self, start: Start) -> None:
        self.start = start
        self.misses = 0  # In a row.

    def submit(self, freshness: Freshness, tickets: list[Ticket]) -> None:
        by_name: dict[str, list[Ticket]] = {}
        for ticket in tickets:
            if ticket.address.operation is operations.HEALTH:
                self.start([ticket], None)
            else:
                by_name.setdefault(ticket.address.name, []).append(ticket)
        for name, group in by_name.items():
            _Guess(self, freshness, name, group).begin()
        freshness.collect()


class _Guess:
    """That the server is up to date for some requests to one index."""

    __slots__ = ("_freshness", "_held", "_is_right", "_name", "_outage", "_owed", "_speculator", "_state", "_tickets")

    def __init__(self, speculator: Speculator, freshness: Freshness, name: str, tickets: list[Ticket]) -> None:
        self._speculator, self._freshness, self._name, self._tickets = speculator, freshness, name, tickets
        self._state = freshness.state_of(name)
        self._is_right: bool | None = None  # Until the survey has ended.
        self._outage: KnndError | None = None
        self._owed: dict[Ticket, Callable[[Ticket, Reply | None], None]] = {}  # How each started ticket is answered.
        self._held: dict[Ticket, Reply | None] = {}

    def begin(self) -> None:
        self._freshness.when_current(self._name, self._settle)
        if self._is_right is None and self._speculator.misses < _MISSES:
            tickets, self._tickets = self._tickets, []
            for ticket in tickets:
                self._owed[ticket], ticket.respond = ticket.respond, self._hold
            self._speculator.start(tickets, None)

    def _hold(self, ticket: Ticket, reply: Reply | None) -> None:
        self._held[ticket] = reply
        if self._is_right is not None:
            self._release()

    def _settle(self, outage: KnndError | None) -> None:
        self._outage = outage
        self._is_right = not outage and self._freshness.state_of(self._name) == self._state
        self._speculator.misses = 0 if self._is_right else self._speculator.misses + 1
        self._release()

    def _release(self) -> None:
        held, unanswered, self._held, self._tickets = self._held, self._tickets, {}, []
        for ticket, reply in held.items():
            ticket.respond = self._owed.pop(ticket)
            if self._is_right:
                ticket.respond(ticket, reply)
            else:
                unanswered.append(ticket)
        if unanswered:
            self._speculator.start(unanswered, self._outage)
