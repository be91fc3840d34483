"""What the blocking and the asynchronous client share: settings, retries, and the way an operation is declared.

Every operation is written once, as a coroutine over a few primitives. The asynchronous client awaits it. The
blocking client's primitives never suspend, so it runs the same coroutine to its end without an event loop.
"""

import functools
import os
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

import httpx
import orjson

from knnd.client import errors
from knnd.client.calls import Call
from knnd.errors import InvalidInputError, KnndError
from knnd.model import media

if TYPE_CHECKING:
    import ssl

    from knnd.client.clients import AsyncClient, Client

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")
Result = TypeVar("Result", covariant=True)

DEFAULT_URL = "http://127.0.0.1:8000"
_CONNECT_SECONDS = 10.0
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 10.0
_PASSING_STATUSES = (429, 502, 503, 504)
_REFUSED_UNREAD = ("overloaded", "loading")  # The server did not begin the work.
# Idle connections are dropped before the server does so (after 5 s), or a write could meet a closing one.
_LIMITS = httpx.Limits(max_connections=100, max_keepalive_connections=20, keepalive_expiry=3.0)


class BaseClient(ABC):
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
        self._timeout, self._retries, self.chunk_bytes = timeout, retries, chunk_bytes
        self._connect(
            # Loading the certificates takes longer than most calls, and plain HTTP has no use for them.
            verify=verify if self._url.scheme == "https" else False,
            # A proxy cannot reach this machine's loopback, and should not see its key.
            trust_env=self._url.host not in ("127.0.0.1", "localhost", "::1"),
            limits=_LIMITS,
        )

    @property
    def url(self) -> str:
        return str(self._url.copy_with(userinfo=b"")).rstrip("/")

    async def send(self, call: Call) -> Any:
        """The parsed answer to `call`, which is tried again where that is safe."""
        request = self._request(call)
        attempt = 0
        while True:
            pause = _FIRST_PAUSE_SECONDS * 2**attempt
            error: KnndError
            try:
                response, body = await self._exchange(request, call)
            except httpx.RequestError as cause:
                error = lost = errors.from_transport(cause, self.url)
                again = not lost.sent or (call.repeatable and lost.code != "timeout")
            else:
                if response.is_success:
                    return self._parse(response, body)
                error = errors.from_response(response, body)
                again = _is_worth_repeating(call, error)
                if (asked := response.headers.get("retry-after", "")).isdecimal():
                    pause = max(pause, int(asked))
            if not again or attempt >= self._retries:
                raise error
            await self._sleep(min(pause, _LONGEST_PAUSE_SECONDS) * random.uniform(1, 1.25))
            attempt += 1

    def _request(self, call: Call) -> httpx.Request:
        target = self._url.raw_path.rstrip(b"/") + call.path.encode()
        if given := {name: value for name, value in call.parameters.items() if value is not None}:
            target += f"?{httpx.QueryParams(given)}".encode()
        url = self._url.copy_with(raw_path=target)
        headers = {"host": url.netloc.decode(), **self._headers, **call.headers}
        timeout = httpx.Timeout(None if call.slow else self._timeout, connect=_CONNECT_SECONDS)
        body: dict[str, Any] = {"content" if isinstance(call.body, bytes) else "stream": call.body}
        return httpx.Request(call.method, url, headers=headers, extensions={"timeout": timeout.as_dict()}, **body)

    def _parse(self, response: httpx.Response, body: bytes) -> Any:
        if response.headers.get("content-type") == media.FRAME:
            from knnd.model.packed import read_frame

            return read_frame(body)
        try:
            return orjson.loads(body) if body else None
        except orjson.JSONDecodeError:
            raise KnndError(f"{self.url} does not answer as knnd does", "unexpected_response") from None

    @abstractmethod
    def _connect(self, **options: Any) -> None: ...

    @abstractmethod
    def _run(self, steps: Coroutine[Any, Any, Any]) -> Any: ...

    @abstractmethod
    async def _exchange(self, request: httpx.Request, call: Call) -> tuple[httpx.Response, bytes]: ...

    @abstractmethod
    async def _sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def overlap(self, work: Callable[[Item], Coroutine[Any, Any, T]], items: Sequence[Item]) -> list[T]:
        """Do `work` on each item, a few at a time, so that client and server work side by side."""


def _is_worth_repeating(call: Call, error: KnndError) -> bool:
    if error.code in _REFUSED_UNREAD:
        return isinstance(call.body, bytes)  # A file cannot be read twice.
    return call.repeatable and error.status in _PASSING_STATUSES and error.code != "damaged"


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


class Operation(Protocol[P, Result]):
    """A method that blocks on `Client` and is awaited on `AsyncClient`."""

    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[P, Result]: ...
    @overload
    def __get__(self, client: "AsyncClient", owner: type) -> Callable[P, Coroutine[Any, Any, Result]]: ...


def operation(steps: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Operation[P, T]:
    @functools.wraps(steps)
    def method(client: BaseClient, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return client._run(steps(client, *args, **kwargs))

    return cast("Operation[P, T]", method)
