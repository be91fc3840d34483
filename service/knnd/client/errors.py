"""Errors that only a client can meet, and the server's errors made from its responses."""

import httpx
import orjson

from knnd.errors import KnndError, Place
from knnd.model import media


class ConnectionFailedError(KnndError):
    """No answer came. If `sent` is true, the server may still have carried out the request."""

    status, title, code = 0, "Connection failed", "connection_failed"
    sent = False


class PartialWriteError(KnndError):
    """A write that took several requests failed after its first `stored` rows. `__cause__` is the failure."""

    status, title, code = 0, "Partial write", "partial_write"
    stored = 0


def from_transport(error: httpx.RequestError, url: str) -> ConnectionFailedError:
    reason = str(error) or type(error).__name__
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout | httpx.ProxyError):
        return ConnectionFailedError(f"cannot reach a server at {url} ({reason})")
    code = "timeout" if isinstance(error, httpx.TimeoutException) else None
    failure = ConnectionFailedError(f"no answer from {url} ({reason}); the request may have been carried out", code)
    failure.sent = True
    return failure


def from_response(response: httpx.Response, body: bytes) -> KnndError:
    status = response.status_code
    kind = next((kind for kind in KnndError.__subclasses__() if kind.status == status), KnndError)
    try:
        problem = orjson.loads(body)
        error = kind(str(problem["detail"]), problem["code"])
        places = response.headers.get_list(media.PLACES_HEADER, split_commas=True)
        spans = (span.split("-") for span in response.headers.get_list(media.OPTIONS_HEADER, split_commas=True))
        error.locate(map(Place.parse, places), [(int(start), int(end)) for start, end in spans])
    except (ValueError, LookupError, TypeError):  # A proxy answered, or something other than knnd.
        error = kind(f"{response.url.path} answered {status} {response.reason_phrase}", "unexpected_response")
    error.status = status
    return error
