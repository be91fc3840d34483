"""Where the database is. No message made here holds the password, or what might be a part of it."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from knnd.errors import InvalidInputError

_DEFAULTS = {
    "application_name": "knnd",
    "connect_timeout": 2,
    "target_session_attrs": "read-write",  # A standby would give stale reads.
}


class Address:
    """The options of a connection, from a URL."""

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url.strip())
        except (psycopg.Error, UnicodeError):
            given = {}
        # A bare @ or / in a password makes its rest a host, a port or a database, and errors name those.
        is_split = "@" in f"{given.get('host')}{given.get('dbname')}"
        if not given or is_split or not re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
            raise InvalidInputError(
                "--database must look like postgresql://USER:PASSWORD@HOST:PORT/NAME, "
                "with any of @ / ? % and space in the password percent-encoded"
            )
        self.options: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "UTF8"}


def reason(error: Exception) -> str:
    """What went wrong, in one line. Once a URL has been parsed, libpq never repeats its password."""
    return " ".join(str(error).partition("\n")[0].split())
