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
        except (psycopg.Error, UnicodeError) as error:
            given = {}
            if "URI query parameter" in str(error):  # It is not named, since it may be the end of a password.
                problem = "the database's URL has an option after its ? that libpq does not know"
                raise InvalidInputError(f"{problem}, or a ? in its password that is not percent-encoded") from None
        # A bare @ or / in a password makes its rest a host, a port or a database, and errors name those.
        is_split = "@" in f"{given.get('host')}{given.get('dbname')}" or ("://" in url and url.count("@") > 1)
        if not given or is_split or not re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
            raise InvalidInputError(
                "the database's URL must look like postgresql://USER:PASSWORD@HOST:PORT/NAME, "
                "with any of @ / ? % and space in the user and the password percent-encoded"
            )
        self.options: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "UTF8"}

    def __str__(self) -> str:
        return " ".join(f"{name}={self.options[name]}" for name in ("host", "port", "dbname") if name in self.options)


def reason(error: Exception) -> str:
    """What went wrong, in one line. Once a URL has been parsed, libpq never repeats its password."""
    return " ".join(str(error).partition("\n")[0].split())
