"""The question that every request waits for: has the catalog changed, and where do the logs of these indexes end?

The answer brings the next few small changes along, which spares a server that is behind a second round trip.
"""

import math
import time
from collections.abc import Sequence
from typing import cast

import psycopg

from knnd.storage.postgres import tables
from knnd.storage.postgres.address import reason
from knnd.storage.postgres.connection import Prepared, Result
from knnd.storage.postgres.journal import PostgresJournal
from knnd.storage.postgres.link import Link
from knnd.storage.postgres.log import Position, SharedLog
from knnd.storage.shared import SharedJournal, Survey, UnreachableError

# OFFSET keeps the planner from making a join of it, which would read the whole log.
STATEMENT = Prepared(
    "survey",
    """
SELECT 0::bigint, version::bigint, catalog, NULL::bigint, NULL::bigint, NULL::bytea FROM knnd_meta
UNION ALL SELECT id, head, token, NULL, NULL, NULL FROM knnd_journals WHERE id = ANY($1::bigint[])
UNION ALL (
    SELECT next.* FROM unnest($1::bigint[], $2::bigint[]) AS asked(id, after), LATERAL (
        SELECT journal, sequence, token, previous, logged_bytes, record FROM knnd_log
        WHERE journal = id AND sequence > after AND sequence <= after + 64 AND size <= 16384 OFFSET 0
    ) AS next LIMIT 64
)
""",
)


class Question:
    """One survey: the values for its statement, and the meaning of its result."""

    def __init__(self, journals: Sequence[SharedJournal]) -> None:
        self._asked: dict[int, tuple[SharedLog, Position]] = {}
        identities, sequences = [], []
        for journal in cast("Sequence[PostgresJournal]", journals):
            _, position = self._asked[journal.identity] = journal.log, journal.log.position
            identities.append(b"%d" % journal.identity)
            sequences.append(b"%d" % position.sequence)
        self.values = b"{%s}" % b",".join(identities), b"{%s}" % b",".join(sequences)

    def answer(self, result: Result) -> Survey:
        def number(column: int) -> int:
            return int.from_bytes(result.get_value(row, column) or b"")

        version, heads = 0, dict.fromkeys(self._asked, math.inf)
        fetched: dict[int, dict[int | None, tuple[Position, bytes]]] = {}
        for row in range(result.ntuples):
            identity, sequence, token = number(0), number(1), number(2)
            if not identity:
                tables.check_version(sequence)
                version = token
            elif record := result.get_value(row, 5):
                fetched.setdefault(identity, {})[number(3)] = Position(sequence, token, number(4)), record
            elif (position := self._asked[identity][1]).sequence < sequence or position.token == token:
                heads[identity] = sequence
        tables.check_are_filled(version)
        for identity, changes in fetched.items():
            self._asked[identity][0].fetched_ahead = changes
        return Survey(version, heads)


class PostgresSurveyLine:
    """The `SurveyLine` of a PostgreSQL database."""

    def __init__(self, link: Link) -> None:
        self._link, self._connection = link, link.lend(STATEMENT)
        self._question = Question([])

    def fileno(self) -> int:
        return self._connection.fileno()

    def send(self, journals: Sequence[SharedJournal]) -> None:
        self._question = Question(journals)
        self._connection.deadline = time.monotonic() + self._link.patience
        try:
            self._connection.send(STATEMENT, self._question.values)
        except psycopg.Error as error:
            raise UnreachableError(reason(error)) from None

    def receive(self) -> Survey | None:
        try:
            if (result := self._connection.receive()) is None:
                return None
        except psycopg.Error as error:
            raise UnreachableError(reason(error)) from None
        self._connection.deadline = math.inf
        return self._question.answer(result)

    def close(self) -> None:
        self._link.discard(self._connection)
