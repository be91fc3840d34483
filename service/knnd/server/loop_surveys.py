"""Surveying the shared database from the event loop, which spares each request two switches of thread.

Whatever goes wrong here, the requests are passed to the follower's thread, which tries again or declares an outage.
"""

import asyncio
import logging
import threading
from contextlib import suppress

from knnd.engine.following.follower import Done, Follower, Inquiry, Waiter
from knnd.errors import KnndError
from knnd.storage.shared import SurveyLine

log = logging.getLogger(__name__)

_RECONNECT_SECONDS = 1.0


class LoopSurveys:
    """Has one survey under way at a time. Requests that arrive meanwhile share the next. For the loop's thread."""

    def __init__(self, follower: Follower, loop: asyncio.AbstractEventLoop) -> None:
        self._follower, self.loop = follower, loop
        self._line: SurveyLine | None = None
        self._may_connect = True
        self._under_way: Inquiry | None = None
        self._arrived: list[Waiter] = []

    def when_current(self, name: str | None, done: Done) -> None:
        if self._line is None or name is None or self._follower.outage:  # To ask about all indexes takes too long.
            self._connect()
            self._follower.when_current(name, done)
            return
        self._arrived.append(Waiter(name, done))
        if self._under_way is None:
            self._send(self._line)

    def collect(self) -> None:
        """Take the answer if it has come. Left to the next turn of the loop, it would split the batches in two."""
        if self._line and self._under_way:
            self._receive(self._line)

    def _send(self, line: SurveyLine) -> None:
        self._under_way, self._arrived = self._follower.inquiry(self._arrived), []
        try:
            line.send(self._under_way.journals)
        except KnndError as error:
            self._give_up(line, error)

    def _receive(self, line: SurveyLine) -> None:
        try:
            survey = line.receive()
        except KnndError as error:
            self._give_up(line, error)
            return
        if survey and (inquiry := self._under_way):
            self._under_way = None
            if self._arrived:
                self._send(line)
            self._follower.conclude(inquiry, survey)

    def _give_up(self, line: SurveyLine, error: KnndError) -> None:
        log.debug("the event loop's connection to the database ended: %s", error)
        waiters = (self._under_way.waiters if self._under_way else []) + self._arrived
        self._line, self._under_way, self._arrived = None, None, []
        self.loop.remove_reader(line.fileno())
        line.close()
        self._adopt(None)
        for waiter in waiters:
            self._follower.when_current(*waiter)

    def _connect(self) -> None:
        def connect() -> None:
            line = None
            try:
                with suppress(KnndError):
                    line = self._follower.open_survey_line()
            finally:
                with suppress(RuntimeError):  # The loop has closed, at shutdown.
                    self.loop.call_soon_threadsafe(self._adopt, line)

        if self._may_connect and not self._follower.outage:
            self._may_connect = False
            threading.Thread(target=connect, name="survey-connect", daemon=True).start()

    def _adopt(self, line: SurveyLine | None) -> None:
        if line:
            self._line = line
            self.loop.add_reader(line.fileno(), self._receive, line)
        else:
            self.loop.call_later(_RECONNECT_SECONDS, setattr, self, "_may_connect", True)
