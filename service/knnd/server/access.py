"""Who may call: keys or, without any, a check that the call does not come from some web page."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, get_args

from knnd.engine.keys import Keys, ScopedKey, key_hash
from knnd.errors import ForbiddenError, UnauthorizedError
from knnd.model.access import KeyAccess
from knnd.model.operations import Access
from knnd.server.config import AppConfig, is_loopback, key_bytes

_HOST = re.compile(rb"(?:\[([^\]]+)\]|([^:]+))(?::\d*)?")


class Caller(NamedTuple):
    """What the sender of a request may do and, with a scoped key, to which indexes."""

    allowed: frozenset[Access]
    key: ScopedKey | None = None

    def require(self, needed: Access) -> None:
        if self.key and self.key.is_revoked:
            raise _wrong_key()
        if needed in self.allowed:
            return
        if needed == "write" and "read" in self.allowed:
            raise ForbiddenError("this key may only read", "read_only")
        if needed == "admin":
            raise ForbiddenError("only the server's own key manages keys and aliases", "not_admin")
        raise ForbiddenError(f"this key has no {needed} access", "no_access")


_OWNER = Caller(frozenset(get_args(Access)))
_READER = Caller(frozenset({"public", "metrics", "read"}))
_ANYBODY = Caller(frozenset({"public"}))
_SCOPED: dict[KeyAccess, frozenset[Access]] = {
    "metrics": frozenset({"metrics"}),
    "read": frozenset({"read"}),
    "write": frozenset({"read", "write"}),
}


class Guard:
    """Checks each request's key or, on a server without keys, its Host and Origin."""

    def __init__(self, config: AppConfig) -> None:
        self._keyed, self._local = config.has_key, config.is_local
        self._origins = {origin.encode() for origin in config.allow_origin}
        own = ((config.api_key, _OWNER), (config.read_only_key, _READER))
        self._callers = {key_hash(key_bytes(key)): caller for key, caller in own if key is not None}
        self.scoped_keys: Keys | None = None  # Until the database is open.

    def admit(self, headers: Mapping[bytes, bytes], needed: Access) -> Caller:
        """Identify the caller, or refuse one who lacks the access that is needed."""
        if not self._keyed:
            self._refuse_web_pages(headers)
            return _OWNER
        if needed == "public":
            return _ANYBODY
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise UnauthorizedError("this server needs the header `Authorization: Bearer KEY`", "missing_key")
        given = key_hash(key.strip())  # The time that a lookup takes can tell about the hash, but not about the key.
        caller = self._callers.get(given)
        if caller is None or (caller.key and caller.key.is_revoked):
            self._callers.pop(given, None)
            if not self.scoped_keys or not (scoped := self.scoped_keys.find(given)):
                raise _wrong_key()
            caller = self._callers[given] = Caller(_SCOPED[scoped.access], scoped)
        caller.require(needed)
        return caller

    def check_keys_are_enforced(self) -> None:
        if not self._keyed:
            problem = "this server admits callers without a key, so a scoped one would protect nothing"
            raise ForbiddenError(f"{problem}; set KNND_API_KEY first", "no_server_key")

    def _refuse_web_pages(self, headers: Mapping[bytes, bytes]) -> None:
        host, origin = headers.get(b"host"), headers.get(b"origin")
        # A page whose own name was pointed at loopback has a matching Origin, but it cannot hide that name.
        if self._local and host is not None and not _names_loopback(host):
            raise ForbiddenError("without an API key, the Host header must name a loopback address", "foreign_host")
        if origin is None or origin in self._origins:
            return
        if origin.partition(b"://")[2].lower() != (host or b"?").lower():
            raise ForbiddenError("without an API key, pages from other origins are refused", "foreign_origin")


def _wrong_key() -> UnauthorizedError:
    return UnauthorizedError("this key is not valid", "wrong_key")


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    match = _HOST.fullmatch(host.lower())
    return match is not None and is_loopback((match[1] or match[2]).decode("latin-1"))
