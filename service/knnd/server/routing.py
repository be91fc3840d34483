"""Declaring routes, and finding the one for a request.

A handler is a plain function of a `Call` and, if it names them, a `body` and `params`, each annotated with its
model. It returns a dict (see `replies.document`), a `Reply`, or None for no content.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import unquote

from pydantic import BaseModel

from knnd.server.worker_pools import PoolName

Handler = TypeVar("Handler", bound=Callable[..., Any])
Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]

INDEX = "/indexes/{name}"
POINT = INDEX + "/vectors/{id}"


@dataclass(frozen=True, slots=True)
class Route:
    method: Method
    path: str
    result: type[BaseModel] | str | None  # What a success looks like: a model, a media type, or no content.
    lane: PoolName | Literal["inline"]  # An inline handler starts on the event loop: it must call `call.expect`.
    status: int
    # If set, the body is a file, which the handler finds at `call.upload`. This gets the handler's arguments before
    # the file is read, to refuse what is wrong whatever it holds.
    before_upload: Callable[..., None] | None
    public: bool
    gathers: bool  # The body is a `One` that may hold several requests' vectors; the handler returns a dict for each.
    tag: str
    handler: Callable[..., Any]
    body: type[BaseModel] | None
    params: type[BaseModel] | None

    @property
    def name(self) -> str:
        """Names the operation in the schema and in metrics."""
        return self.handler.__name__

    @property
    def upload(self) -> bool:
        return self.before_upload is not None


class Router:
    """A group of routes. Those in the write lane are closed to the read-only key."""

    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.routes: list[Route] = []

    def add(
        self,
        method: Method,
        path: str,
        result: type[BaseModel] | str | None,
        lane: PoolName | Literal["inline"],
        *,
        status: int = 200,
        before_upload: Callable[..., None] | None = None,
        public: bool = False,
        gathers: bool = False,
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            body, params = map(inspect.get_annotations(handler, eval_str=True).get, ("body", "params"))
            self.routes.append(
                Route(
                    method, path, result, lane, status, before_upload, public, gathers, self.tag, handler, body, params
                )
            )
            return handler

        return register


class Match(NamedTuple):
    route: Route | None
    name: str = ""
    point: bytes = b""


class RouteTable:
    """Looks at the path as it was sent, so an id may hold any character, an encoded slash included."""

    def __init__(self, routes: Iterable[Route]) -> None:
        self._routes: dict[tuple[str, bytes], Route] = {(route.method, route.path.encode()): route for route in routes}
        self._routes |= {("HEAD", path): route for (method, path), route in self._routes.items() if method == "GET"}

    def find(self, method: str, path: bytes) -> Match:
        if not path.startswith(b"/indexes/"):
            return Match(self._routes.get((method, path)))
        name, slash, rest = path[9:].partition(b"/")
        route = self._routes.get((method, b"/indexes/{name}" + slash + rest))
        point = rest[8:]
        if route is None and point and rest.startswith(b"vectors/"):
            route = self._routes.get((method, b"/indexes/{name}/vectors/{id}"))
        return Match(route if name else None, unquote(name), point)

    def methods(self, path: bytes) -> list[str]:
        return sorted({method for method, _ in self._routes if self.find(method, path).route})
