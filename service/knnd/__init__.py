"""A REST nearest-neighbour service."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from knnd.client import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]


def __getattr__(name: str) -> Any:
    """Load the clients on first use, so that the server does not pay for httpx."""
    if name not in __all__:
        raise AttributeError(f"module 'knnd' has no attribute {name!r}")
    from knnd import client

    return getattr(client, name)
