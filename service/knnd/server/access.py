"""Who may call: keys or, without any, a check that the call does not come from some web page."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from knnd.errors import ForbiddenError, UnauthorizedError
from knnd.model.operations import Access
from knnd.server.config import AppConfig, is_loopback, key_bytes

_HOST = re.compile(rb"(?:\[([^\]]+)\]|([^:]+))(?::\d*)?")


class Caller(NamedTuple):
    """What the sender of a request may do."""

    may_write: bool

    def require_write(self) -> None:
        if not self.may_write:
            raise ForbiddenError("this key may only read", "read_only")


_WRITER, _READER = Caller(True), Caller(False)


class Guard:
    """Checks each request's key or, on a server without keys, its Host and Origin."""

    def __init__(self, config: AppConfig) -> None:
        self._keyed, self._local = config.has_key, config.is_local
        self._origins = {origin.encode() for origin in config.allow_origin}
        self._writer, self._reader = (
            b"" if key is None else _digest(key_bytes(key)) for key in (config.api_key, config.read_only_key)
        )

    def admit(self, headers: Mapping[bytes, bytes], needed: Access) -> Caller:
        """Identify the caller, or refuse one who lacks the access that is needed."""
        if not self._keyed:
            self._refuse_web_pages(headers)
            return _WRITER
        if needed == "public":
            return _READER
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise UnauthorizedError("this server needs the header `Authorization: Bearer KEY`", "missing_key")
        given = _digest(key.strip())
        writer, reader = hmac.compare_digest(given, self._writer), hmac.compare_digest(given, self._reader)
        if not (writer or reader):
            raise UnauthorizedError("this key is not valid", "wrong_key")
        caller = _WRITER if writer else _READER
        if needed == "write":
            caller.require_write()
        return caller

    def _refuse_web_pages(self, headers: Mapping[bytes, bytes]) -> None:
        host, origin = headers.get(b"host"), headers.get(b"origin")
        # A page whose own name was pointed at loopback has a matching Origin, but it cannot hide that name.
        if self._local and host is not None and not _names_loopback(host):
            raise ForbiddenError("without an API key, the Host header must name a loopback address", "foreign_host")
        if origin is None or origin in self._origins:
            return
        if origin.partition(b"://")[2].lower() != (host or b"?").lower():
            raise ForbiddenError("without an API key, pages from other origins are refused", "foreign_origin")


def _digest(key: bytes) -> bytes:
    """A key in the form that is compared. Digests have one length, so the time taken does not reveal the key's."""
    return hashlib.blake2s(key).digest()


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    match = _HOST.fullmatch(host.lower())
    return match is not None and is_loopback((match[1] or match[2]).decode("latin-1"))
