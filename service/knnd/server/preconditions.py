"""Conditional requests (RFC 9110, section 13). Nothing here has an entity tag or a modification date."""

from collections.abc import Mapping

from knnd.errors import PreconditionFailedError

_READS = ("GET", "HEAD")
_NEED_THEIR_TARGET = (*_READS, "PATCH", "DELETE")  # These are a 404 without it.
_CONDITIONS = frozenset({b"if", b"if-match", b"if-none-match", b"if-modified-since", b"if-unmodified-since"})


def check(method: str, headers: Mapping[bytes, bytes]) -> None:
    """Refuse a request with a condition that is false, or that cannot be tested."""
    if _CONDITIONS.isdisjoint(headers):
        return
    for name in sorted(_CONDITIONS.intersection(headers)):
        if not _holds(method, name, headers[name]):
            problem = f"the condition in {name.decode().title()} is not met: this server keeps no entity tags or dates"
            raise PreconditionFailedError(f"{problem}; nothing was done")


def _holds(method: str, name: bytes, value: bytes) -> bool:
    if name == b"if-match":
        return value == b"*" and method in _NEED_THEIR_TARGET
    # A cache asks whether its copy will do, and the whole answer is always a right reply to that.
    return method in _READS and name in (b"if-none-match", b"if-modified-since") and value != b"*"
