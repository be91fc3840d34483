"""Which indexes, aliases and keys a PostgreSQL database holds. One version covers them all."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import orjson

from knnd.errors import UnavailableError
from knnd.storage.journal import EntryKind, Staged
from knnd.storage.no_journal import temporary_file
from knnd.storage.postgres import files, tables
from knnd.storage.postgres.address import Address
from knnd.storage.postgres.journal import PostgresJournal, Saved
from knnd.storage.postgres.link import Link, Values, new_token
from knnd.storage.postgres.tables import required
from knnd.storage.postgres.upkeep import GRACE, Upkeep
from knnd.storage.shared import Listing, SharedJournal, Survey, UnreachableError

logger = logging.getLogger(__name__)

_CONNECTIONS = 8
_PATIENCE = 30.0
_SURVEY_PATIENCE = 2.0  # A survey waits for no lock and no disk, so a database that is this slow counts as away.

_LIST = """
SELECT 'version', '', catalog, '' FROM knnd_meta
UNION ALL SELECT 'indexes', name, id, '' FROM knnd_journals WHERE name IS NOT NULL
UNION ALL SELECT kind, name, 0, fields FROM knnd_entries
"""
_SURVEY = f"""
SELECT version, catalog, {{time}}, id, head, token, {", ".join(Saved._fields)}
FROM knnd_meta LEFT JOIN knnd_journals ON id = ANY($1::bigint[]) {{others}}
"""
_SURVEY_SOME = _SURVEY.format(time="0", others="").encode()
_SURVEY_RECENT = _SURVEY.format(
    time="extract(epoch FROM now())::bigint", others="OR changed_at > to_timestamp($2::bigint - 2)"
).encode()
_NEXT_VERSION = f"""
{required(f"UPDATE knnd_meta SET catalog = %(new)s WHERE catalog = %(old)s AND version = {tables.VERSION}")};
INSERT INTO knnd_catalog_changes VALUES (%(new)s);
"""
_LOOKUP = "SELECT EXISTS (SELECT FROM knnd_catalog_changes WHERE token = %(new)s)"
_END = f"UPDATE knnd_journals SET name = NULL, has_ended = true, held_until = now() + {GRACE} WHERE name = %(name)s"
_END_COPIED = required(f"{_END} AND head = %(copied)s")
_NAME = required("UPDATE knnd_journals SET name = %(name)s, held_until = now() WHERE id = %(journal)s")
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
        address = Address(url)
        self._link, self._surveys = Link(address, _CONNECTIONS, _PATIENCE), Link(address, 1, _SURVEY_PATIENCE)
        self._upkeep = Upkeep(address, self._link, self._surveys)
        self._surveyed_at = 0  # By the database's clock.
        self._is_away = False
        try:
            tables.prepare(self._link)
            self.refresh()
        except BaseException as error:
            self.close()
            if isinstance(error, UnreachableError):
                raise UnavailableError(f"cannot use the database: {self._link.problem}", error.code) from None
            raise
        self._upkeep.start()

    def refresh(self) -> None:
        listing = Listing(0, {}, {"aliases": {}, "keys": {}})
        for kind, name, number, fields in self._link.run(_LIST):
            if kind == "version":
                listing = listing._replace(version=number)
            elif kind == "indexes":
                listing.identities[name] = number
            else:
                listing.entries[kind][name] = orjson.loads(fields)
        self.listing = listing

    def survey(self, journals: Sequence[SharedJournal], with_recent: bool) -> Survey:
        asked = {each.identity: (each, each.log.position) for each in cast(Sequence[PostgresJournal], journals)}
        identities = b"{%s}" % b",".join(b"%d" % identity for identity in asked)
        if with_recent:
            rows = self._ask(b"recent", _SURVEY_RECENT, identities, b"%d" % self._surveyed_at)
            self._surveyed_at = rows[0][2]
        else:
            rows = self._ask(b"some", _SURVEY_SOME, identities)
        tables.check_version(rows[0][0])
        heads = dict.fromkeys(asked, math.inf)
        for _, _, _, identity, head, token, *saved in rows:
            if identity in asked:
                journal, position = asked[identity]
                journal.saved = Saved(*saved)
                heads[identity] = head if position.sequence < head or position.token == token else math.inf
            elif identity:
                heads[identity] = head
        return Survey(rows[0][1], heads)

    def names(self) -> list[str]:
        return sorted(self.listing.identities)

    def journal(self, name: str) -> PostgresJournal:
        if (identity := self.listing.identities.get(name)) is None:
            raise files.superseded()
        return PostgresJournal(self._link, self._upkeep, identity)

    def finish_loading(self) -> None: ...

    @contextmanager
    def staging(self, name: str) -> Iterator[Staged]:
        journal = PostgresJournal(self._link, self._upkeep, new_token())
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
        self._upkeep.close()

    def _publish(self, name: str, journal: PostgresJournal, copied: int | None = None) -> None:
        values = {"name": name, "journal": journal.identity, "copied": copied}
        self._change(f"{_END if copied is None else _END_COPIED}; {_NAME}", values)
        self.listing.identities[name] = journal.identity

    def _change(self, statement: str, values: Values) -> None:
        versions = {"old": self.listing.version, "new": new_token()}
        self._link.commit(_NEXT_VERSION + statement, {**values, **versions}, _LOOKUP)
        self.listing = self.listing._replace(version=versions["new"])

    def _ask(self, name: bytes, statement: bytes, *values: bytes) -> list[list[int]]:
        try:
            rows = self._surveys.numbers(name, statement, *values)
        except UnreachableError:
            if not (self._is_away or self._surveys.is_closed):
                logger.error("the database cannot be reached: %s", self._surveys.problem)
            self._is_away = True
            self._upkeep.cut_everything()
            raise
        if self._is_away:
            logger.info("the database answers again")
            self._is_away = False
        return rows
