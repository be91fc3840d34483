"""Who may call: keys or, without any, a check that the call does not come from some web page."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from functools import lru_cache

from knnd.errors import ForbiddenError, UnauthorizedError
from knnd.server.config import ServerConfig, is_loopback, key_bytes

_HOST = re.compile(rb"(?:\[([^\]]+)\]|([^:]+))(?::\d*)?")


class Guard:
    def __init__(self, config: ServerConfig) -> None:
        self._keyed = config.has_key
        self._local = is_loopback(config.host)
        self._writer, self._reader = (
            b"" if key is None else _digest(key_bytes(key)) for key in (config.api_key, config.read_only_key)
        )

    def admit(self, headers: Mapping[bytes, bytes], public: bool) -> bool:
        """Refuse the caller, or say whether it may write."""
        if not self._keyed:
            self._refuse_web_pages(headers)
            return True
        if public:
            return False
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise UnauthorizedError("this server needs the header `Authorization: Bearer KEY`", "missing_key")
        given = _digest(key.strip())
        writer, reader = hmac.compare_digest(given, self._writer), hmac.compare_digest(given, self._reader)
        if not (writer or reader):
            raise UnauthorizedError("this key is not valid", "wrong_key")
        return writer

    def _refuse_web_pages(self, headers: Mapping[bytes, bytes]) -> None:
        host, origin = headers.get(b"host"), headers.get(b"origin")
        # A page whose own name was pointed at loopback has a matching Origin, but it cannot hide that name.
        if self._local and host is not None and not _names_loopback(host):
            raise ForbiddenError("without an API key, the Host header must name a loopback address", "foreign_host")
        if origin is not None and origin.partition(b"://")[2].lower() != (host or b"?").lower():
            raise ForbiddenError("without an API key, pages from other origins are refused", "foreign_origin")


def _digest(key: bytes) -> bytes:
    """Digests have one length, so comparing them does not reveal the key's."""
    return hashlib.blake2s(key).digest()


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    match = _HOST.fullmatch(host.lower())
    return match is not None and is_loopback((match[1] or match[2]).decode("latin-1"))
