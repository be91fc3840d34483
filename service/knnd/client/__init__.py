"""The Python client."""

from knnd.client.clients import AsyncClient, Client
from knnd.client.errors import ConnectionFailedError, PartialWriteError

__all__ = ["AsyncClient", "Client", "ConnectionFailedError", "PartialWriteError"]
