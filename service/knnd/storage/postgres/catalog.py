"""Which indexes, aliases and keys a PostgreSQL database holds. One version covers them all."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import orjson

from knnd.errors import KnndError, UnavailableError
from knnd.storage.journal import EntryKind, Staged
from knnd.storage.no_journal import temporary_file
from knnd.storage.postgres import files, surveys, sweeper, tables
from knnd.storage.postgres.address import Address
from knnd.storage.postgres.connection import Values
from knnd.storage.postgres.journal import PostgresJournal, Saved
from knnd.storage.postgres.leases import LEASE_END, RENEWAL_SECONDS, Leases
from knnd.storage.postgres.link import FailureLog, Link, new_token
from knnd.storage.postgres.tables import required
from knnd.storage.shared import Listing, SharedJournal, Survey, UnreachableError

logger = logging.getLogger(__name__)

_CONNECTIONS = 8
_PATIENCE = 30.0
_SURVEY_PATIENCE = 2.0  # A survey waits for no lock and no disk, so a database that is this slow counts as away.
_SWEEP_PATIENCE = 600.0
_WATCH_SECONDS = 0.25

_LIST = """
SELECT 'version', '', catalog, '' FROM knnd_meta
UNION ALL SELECT 'indexes', name, id, '' FROM knnd_journals WHERE name IS NOT NULL
UNION ALL SELECT kind, name, 0, fields FROM knnd_entries
"""
_RECENT = f"""
SELECT extract(epoch FROM now())::float8, id, head, {", ".join(Saved._fields)}
FROM (SELECT) AS one LEFT JOIN knnd_journals ON changed_at > to_timestamp(%(since)s::float8 - 2)
"""
_NEXT_VERSION = f"""
{required(f"UPDATE knnd_meta SET catalog = %(new)s WHERE catalog = %(old)s AND version = {tables.VERSION}")};
INSERT INTO knnd_catalog_changes VALUES (%(new)s);
"""
_LOOKUP = "SELECT EXISTS (SELECT FROM knnd_catalog_changes WHERE token = %(new)s)"
_END = f"UPDATE knnd_journals SET name = NULL, has_ended = true, kept_until = {LEASE_END} WHERE name = %(name)s"
_END_COPIED = required(f"{_END} AND head = %(copied)s")
_NAME = required("UPDATE knnd_journals SET name = %(name)s, kept_until = now() WHERE id = %(journal)s")
_PUT = """
INSERT INTO knnd_entries VALUES (%(kind)s, %(name)s, %(fields)s)
ON CONFLICT (kind, name) DO UPDATE SET fields = excluded.fields
"""
_REMOVE = "DELETE FROM knnd_entries WHERE kind = %(kind)s AND name = %(name)s"


class PostgresCatalog:
    """The `SharedCatalog` of a PostgreSQL database."""

    is_durable = True
    listing: Listing

    def __init__(self, url: str) -> None:
        address, failures = Address(url), FailureLog()
        new_link = partial(Link, address, failures)
        self._link, self._surveys = new_link(_CONNECTIONS, _PATIENCE), new_link(2, _SURVEY_PATIENCE)
        renewals, sweeps = new_link(1, _PATIENCE), new_link(1, _SWEEP_PATIENCE)  # Busy writers must not hold these up.
        self._links = self._link, self._surveys, renewals, sweeps
        self._leases = Leases(renewals)
        self._journals: WeakValueDictionary[int, PostgresJournal] = WeakValueDictionary()
        self._polled_at = 0.0  # By the database's clock.
        self._is_away = False
        self._closed = threading.Event()
        self._repeat("watchdog", self._cut_overdue, _WATCH_SECONDS)
        try:
            tables.prepare(self._link)
            self.refresh()
        except BaseException as error:
            self.close()
            if isinstance(error, UnreachableError):
                raise UnavailableError(
                    f"cannot use the database: {failures.latest or error.detail}", error.code
                ) from None
            raise
        logger.info("everything is stored in PostgreSQL, and no data directory is used: %s", address)
        failures.is_on = True
        self._repeat("leases", self._leases.renew, RENEWAL_SECONDS)
        self._repeat("sweeper", sweeper.Sweeper(sweeps).sweep_if_due, sweeper.QUICK_SECONDS)

    def refresh(self) -> None:
        listing = Listing(0, {}, {"aliases": {}, "keys": {}})
        for kind, name, number, fields in self._link.run(_LIST):
            if kind == "version":
                listing = listing._replace(version=number)
            elif kind == "indexes":
                listing.identities[name] = number
            else:
                listing.entries[kind][name] = orjson.loads(fields)
        tables.check_are_filled(listing.version)
        self.listing = listing

    def survey(self, journals: Sequence[SharedJournal]) -> Survey:
        question = surveys.Question(journals)
        with self._noting_outages():
            return question.answer(self._surveys.ask(surveys.STATEMENT, question.values))

    def open_survey_line(self) -> surveys.PostgresSurveyLine:
        return surveys.PostgresSurveyLine(self._surveys)

    def recent_heads(self) -> dict[int, float]:
        with self._noting_outages():
            rows = self._surveys.run(_RECENT, {"since": self._polled_at})
        self._polled_at = rows[0][0]
        for _, identity, _, *saved in rows:
            if journal := self._journals.get(identity):
                journal.saved = Saved(*saved)
        return {identity: head for _, identity, head, *_ in rows if identity}

    def names(self) -> list[str]:
        return sorted(self.listing.identities)

    def journal(self, name: str) -> PostgresJournal:
        if (identity := self.listing.identities.get(name)) is None:
            raise files.superseded()
        return self._open(identity)

    def finish_loading(self) -> None: ...

    @contextmanager
    def staging(self, name: str) -> Iterator[Staged]:
        journal = self._open(new_token())
        with journal.untrimmed():  # One that has no name is removed once nobody holds it.
            yield Staged(journal, partial(self._publish, name, journal))

    def withdraw(self, name: str) -> None:
        self._change(_END, {"name": name})
        del self.listing.identities[name]

    def clean_up(self, name: str) -> None: ...

    def entries(self, kind: EntryKind) -> dict[str, dict[str, Any]]:
        return self.listing.entries[kind]

    def put_entry(self, kind: EntryKind, name: str, fields: Mapping[str, Any]) -> None:
        self._change(_PUT, {"kind": kind, "name": name, "fields": orjson.dumps(fields).decode()})
        self.listing.entries[kind][name] = dict(fields)

    def remove_entry(self, kind: EntryKind, name: str) -> None:
        self._change(_REMOVE, {"kind": kind, "name": name})
        del self.listing.entries[kind][name]

    scratch_file = staticmethod(temporary_file)

    def close(self) -> None:
        self._closed.set()
        for link in self._links:
            link.close()

    def _open(self, identity: int) -> PostgresJournal:
        journal = self._journals[identity] = PostgresJournal(self._link, self._leases, identity)
        return journal

    def _publish(self, name: str, journal: PostgresJournal, copied: int | None = None) -> None:
        values = {"name": name, "journal": journal.identity, "copied": copied}
        self._change(f"{_END if copied is None else _END_COPIED}; {_NAME}", values)
        self.listing.identities[name] = journal.identity

    def _change(self, statement: str, values: Values) -> None:
        versions = {"old": self.listing.version, "new": new_token()}
        self._link.commit(_NEXT_VERSION + statement, {**values, **versions}, _LOOKUP)
        self.listing = self.listing._replace(version=versions["new"])

    @contextmanager
    def _noting_outages(self) -> Iterator[None]:
        try:
            yield
        except UnreachableError:
            self._is_away = True
            self._cut_overdue(everything=True)
            raise
        if self._is_away:
            logger.info("the database answers again")
            self._is_away = False

    def _cut_overdue(self, everything: bool = False) -> None:
        for link in self._links:
            link.cut_overdue(everything)

    def _repeat(self, name: str, work: Callable[[], None], seconds: float) -> None:
        def run() -> None:
            while not self._closed.wait(seconds):
                try:
                    with suppress(KnndError):  # The links log what is wrong.
                        work()
                except Exception:
                    logger.exception("the database's %s failed", name)

        threading.Thread(target=run, name=f"database-{name}", daemon=True).start()
