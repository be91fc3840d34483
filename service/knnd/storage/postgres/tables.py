"""The tables, and their version. See docs/several_servers.md."""

from knnd.errors import UnavailableError
from knnd.storage.postgres.link import Link, new_token
from knnd.storage.shared import UnreachableError

VERSION = 1

_CREATE = """
SELECT pg_advisory_xact_lock(1802399332);
DO $create$ BEGIN
IF EXISTS (SELECT FROM pg_tables WHERE tablename = 'knnd_meta' AND schemaname = current_schema) THEN RETURN; END IF;
CREATE TABLE knnd_meta (version integer NOT NULL, catalog bigint NOT NULL);
INSERT INTO knnd_meta VALUES ({version}, {catalog});
CREATE TABLE knnd_catalog_changes (token bigint PRIMARY KEY, made_at timestamptz NOT NULL DEFAULT now());
CREATE TABLE knnd_entries (kind text, name text, fields text NOT NULL, PRIMARY KEY (kind, name));
CREATE TABLE knnd_journals (
    id bigint PRIMARY KEY,
    name text UNIQUE,
    has_ended boolean NOT NULL DEFAULT false,
    head bigint NOT NULL,
    token bigint NOT NULL,
    logged_bytes bigint NOT NULL DEFAULT 0,
    trimmed_bytes bigint NOT NULL DEFAULT 0,
    changed_at timestamptz NOT NULL DEFAULT now(),
    snapshot bigint,
    snapshot_sequence bigint NOT NULL DEFAULT -1,
    snapshot_logged_bytes bigint NOT NULL DEFAULT 0,
    snapshot_bytes bigint NOT NULL DEFAULT 0,
    structures bigint,
    structures_bytes bigint NOT NULL DEFAULT 0,
    kept_until timestamptz NOT NULL,
    saving_until timestamptz NOT NULL DEFAULT '-infinity',
    turn bigint,
    turn_until timestamptz
) WITH (fillfactor = 50);
CREATE TABLE knnd_readers (
    journal bigint,
    server bigint,
    sequence bigint NOT NULL,
    until timestamptz NOT NULL,
    PRIMARY KEY (journal, server)
) WITH (fillfactor = 50);
CREATE TABLE knnd_files (
    id bigint PRIMARY KEY,
    journal bigint NOT NULL REFERENCES knnd_journals ON DELETE CASCADE,
    kept_until timestamptz NOT NULL,
    parts integer DEFAULT 0,
    superseded_at bigint,
    superseded_bytes bigint
);
CREATE INDEX ON knnd_files (journal);
CREATE INDEX ON knnd_files (kept_until);
CREATE TABLE knnd_parts (
    file bigint REFERENCES knnd_files ON DELETE CASCADE,
    number integer,
    data bytea NOT NULL,
    PRIMARY KEY (file, number)
);
CREATE TABLE knnd_log (
    journal bigint REFERENCES knnd_journals ON DELETE CASCADE,
    sequence bigint,
    previous bigint NOT NULL,
    token bigint NOT NULL,
    logged_bytes bigint NOT NULL,
    size bigint NOT NULL,
    file bigint,
    record bytea,
    PRIMARY KEY (journal, sequence)
);
ALTER TABLE knnd_parts ALTER data SET STORAGE EXTERNAL;
ALTER TABLE knnd_log ALTER record SET STORAGE EXTERNAL;
CREATE FUNCTION knnd_require(holds boolean) RETURNS boolean LANGUAGE plpgsql AS $require$ BEGIN
    IF holds THEN RETURN true; END IF;
    RAISE serialization_failure USING MESSAGE = 'another knnd server came first';
END $require$;
END $create$
"""


def prepare(link: Link) -> None:
    """Make the tables unless they are there, and refuse those of a later release."""
    if link.run("SELECT to_regclass('knnd_meta') IS NULL")[0][0]:
        link.run(_CREATE.format(version=VERSION, catalog=new_token()))
    for (version,) in link.run("SELECT version FROM knnd_meta"):
        check_version(version)


def check_are_filled(catalog_version: int) -> None:
    """Tables that are being restored must not pass for an empty catalog."""
    if not catalog_version:
        raise UnreachableError("the table knnd_meta is empty, as in the middle of a restore")


def check_version(version: int) -> None:
    if version > VERSION:
        problem = f"the database's tables have version {version}; this release reads up to version {VERSION}"
        raise UnavailableError(problem, "newer_tables")


def required(change: str) -> str:
    """A statement that undoes its whole message, with an `OutdatedError`, unless `change` finds a row."""
    return f"WITH changed AS ({change} RETURNING 1) SELECT knnd_require(count(*) > 0) FROM changed"
