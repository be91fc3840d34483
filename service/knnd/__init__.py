"""Nearest-neighbour search, classification and regression: as a REST service, or in this process."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from knnd.client import AsyncClient, Client
    from knnd.embedded import LocalClient, open
    from knnd.server.app import create_app

__all__ = ["AsyncClient", "Client", "LocalClient", "create_app", "open"]

_HOMES = {
    "AsyncClient": "client",
    "Client": "client",
    "LocalClient": "embedded",
    "create_app": "server.app",
    "open": "embedded",
}


def __getattr__(name: str) -> Any:
    """Load each door on first use, so that none pays for the libraries of the others."""
    if name not in _HOMES:
        raise AttributeError(f"module 'knnd' has no attribute {name!r}")
    return getattr(import_module(f"knnd.{_HOMES[name]}"), name)
