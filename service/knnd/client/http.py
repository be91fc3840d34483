"""Calls over HTTP: settings, requests and retries, as the blocking and the asynchronous client share them."""

import os
import random
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import IO, TYPE_CHECKING, Any, NamedTuple, cast
from urllib.parse import quote

import httpx
import orjson

from knnd.client import errors, files, idempotency
from knnd.client.calls import Call, json_body
from knnd.client.door import Door
from knnd.errors import InvalidInputError, KnndError
from knnd.model import media

if TYPE_CHECKING:
    import ssl

Receiver = Callable[[httpx.Response], Callable[[bytes], object]]  # Gives what takes the blocks of a success.


class Outgoing(NamedTuple):
    """A request, before a library has made it into its own objects."""

    method: str
    target: str
    headers: dict[str, str]
    body: bytes | files.Upload
    timeout: float | None


class Incoming(NamedTuple):
    """A response. `failure` is the whole of one that is no success."""

    content_type: str
    body: bytes
    failure: httpx.Response | None = None


DEFAULT_URL = "http://127.0.0.1:8000"
CONNECT_SECONDS = 10.0
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 10.0
_PASSING_STATUSES = (429, 502, 503, 504)
_REFUSED_UNREAD = ("overloaded", "loading")  # The server did not begin the work.
_ABOUT_THE_FILE = ("empty_file", "invalid_file", "invalid_snapshot", "idempotency_key_reused")
_JSON = {"content-type": "application/json", "accept": f"{media.FRAME}, application/json"}
# Idle connections are dropped before a server or proxy does so, or a write could meet a closing one.
LIMITS = httpx.Limits(max_connections=100, max_keepalive_connections=20, keepalive_expiry=3.0)


class HttpDoor(Door):
    """Sends each call to a server, and again where that is safe."""

    chunk_bytes: int

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float | None = 300.0,
        retries: int = 3,
        chunk_bytes: int = 16 << 20,
        verify: "ssl.SSLContext | bool" = True,
    ) -> None:
        """`url` and `api_key` default to KNND_URL and KNND_API_KEY. `chunk_bytes` bounds the body of a request."""
        self._url = _parse_url(url or os.environ.get("KNND_URL") or DEFAULT_URL)
        self._headers = _key_header(os.environ.get("KNND_API_KEY") if api_key is None else api_key)
        self._headers["host"], self._prefix = self._url.netloc.decode(), self._url.raw_path.rstrip(b"/").decode()
        self._timeout, self._retries, self.chunk_bytes = timeout, retries, chunk_bytes
        self._connect(
            # Loading the certificates takes longer than most calls, and plain HTTP has no use for them.
            verify=verify if self._url.scheme == "https" else False,
            # A proxy cannot reach this machine's loopback, and should not see its key.
            trust_env=self._url.host not in ("127.0.0.1", "localhost", "::1"),
            limits=LIMITS,
        )

    @property
    def url(self) -> str:
        return str(self._url.copy_with(userinfo=b"")).rstrip("/")

    async def send(self, call: Call) -> Any:
        if call.file is None:
            body = call.body or (json_body(call.fields) if call.operation.has_body else b"")
            if not call.operation.takes_key:
                return await self._send(call, self._request(call, _JSON, body))
            with idempotency.next_key() as key:
                headers = {**_JSON, media.IDEMPOTENCY_HEADER: call.idempotency_key or key}
                return await self._send(call, self._request(call, headers, body))
        if call.operation.file == "download":
            receiver = partial(files.download, cast("IO[bytes]", call.file), call.progress)
            return await self._send(call, self._request(call, {}), receiver)
        with files.reading(call.file) as source:
            upload = files.Upload(source, call.progress)
            if upload.size is None or upload.size > self.chunk_bytes:
                await self._rehearse(call._replace(file=None))
            own_key = {media.IDEMPOTENCY_HEADER: call.idempotency_key} if call.idempotency_key else {}
            return await self._send(call, self._request(call, upload.headers | own_key, upload))

    async def _rehearse(self, call: Call) -> None:
        """Try an upload with an empty file, since httpx sends the whole body before it looks for a refusal."""
        try:
            await self.send(call)
        except InvalidInputError as error:
            if error.code not in _ABOUT_THE_FILE:
                raise

    async def _send(self, call: Call, request: Outgoing, receiver: Receiver | None = None) -> Any:
        has_key = call.operation.takes_key and call.file is None  # A file cannot be read twice.
        repeatable = call.repeatable or call.operation.repeatable or has_key
        attempt = 0
        while True:
            pause = _FIRST_PAUSE_SECONDS * 2**attempt
            error: KnndError
            try:
                content_type, body, response = await self._exchange(request, receiver)
            except httpx.RequestError as cause:
                error = lost = errors.from_transport(cause, self.url)
                again = not lost.sent or (repeatable and lost.code != "timeout")
            else:
                if response is None:
                    return self._parse(content_type, body)
                error = errors.from_response(response, body)
                again = _is_worth_repeating(call, repeatable, error)
                if (asked := response.headers.get("retry-after", "")).isdecimal():
                    pause = max(pause, int(asked))
            if not again or attempt >= self._retries:
                raise error
            await self.sleep(min(pause, _LONGEST_PAUSE_SECONDS) * random.uniform(1, 1.25))
            attempt += 1

    def _request(self, call: Call, headers: dict[str, str], body: bytes | files.Upload = b"") -> Outgoing:
        operation, id = call.operation, call.id and _segment(call.id)
        target = self._prefix + operation.path.format(name=_segment(call.name), id=id, alias=id)
        if not operation.has_body and (given := {name: each for name, each in call.fields.items() if each is not None}):
            target += f"?{httpx.QueryParams(given)}"
        timeout = None if operation.slow else self._timeout
        return Outgoing(operation.method, target, self._headers | headers, body, timeout)

    def _for_httpx(self, request: Outgoing) -> httpx.Request:
        method, target, headers, body, seconds = request
        url, timeout = self._url.copy_with(raw_path=target.encode()), httpx.Timeout(seconds, connect=CONNECT_SECONDS)
        content: dict[str, Any] = {"content" if isinstance(body, bytes) else "stream": body}
        return httpx.Request(method, url, headers=headers, extensions={"timeout": timeout.as_dict()}, **content)

    def _parse(self, content_type: str, body: bytes) -> Any:
        if content_type == media.FRAME:
            from knnd.model.packed import read_frame

            return read_frame(body)
        try:
            return orjson.loads(body) if body else None
        except orjson.JSONDecodeError:
            raise KnndError(f"{self.url} does not answer as knnd does", "unexpected_response") from None

    @abstractmethod
    def _connect(self, **options: Any) -> None: ...

    @abstractmethod
    async def _exchange(self, request: Outgoing, receiver: Receiver | None) -> Incoming: ...


def incoming(response: httpx.Response, body: bytes) -> Incoming:
    return Incoming(response.headers.get("content-type", ""), body, None if response.is_success else response)


def _segment(text: str) -> str:
    """Text as one segment of a path. httpx would resolve "." and ".."."""
    return "%2E" * len(text) if text in (".", "..") else quote(text, safe="")


def _is_worth_repeating(call: Call, repeatable: bool, error: KnndError) -> bool:
    if error.code in _REFUSED_UNREAD:
        return call.file is None or call.operation.file == "download"  # A file cannot be read twice.
    return repeatable and error.status in _PASSING_STATUSES and error.code != "damaged"


def _parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
    except httpx.InvalidURL as error:
        raise InvalidInputError(f"the server's URL is not valid: {error}") from None
    if url.scheme not in ("http", "https") or not url.host or url.query:
        raise InvalidInputError(f"the server's URL must look like {DEFAULT_URL}")
    return url


def _key_header(key: str | None) -> dict[str, str]:
    if not key or not (key := key.strip()):
        return {}
    if not (key.isascii() and key.isprintable()):  # httpx would put the key in its error.
        raise InvalidInputError("the API key may hold printable ASCII characters only")
    return {"authorization": f"Bearer {key}"}
