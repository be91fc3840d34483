"""A request on the short cut."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from knnd.model.operations import Operation
from knnd.server.replies import Reply


class Address(NamedTuple):
    """What a URL asks for."""

    operation: Operation
    name: str = ""
    id: str = ""


@dataclass(slots=True, eq=False)
class Ticket:
    """A request that took the short cut."""

    address: Address
    headers: Mapping[bytes, bytes]
    body: bytes
    began: float
    respond: Callable[["Ticket", Reply | None], None]  # None: this request has to take its route after all.
    is_wanted: bool = True
    outcome: asyncio.Future[Reply] | None = None  # Of a write, once it has begun.
