"""Adapters that give plain HTTP and `AsyncClient` the blocking Python methods."""

import asyncio
import inspect
from itertools import chain
from urllib.parse import quote

import httpx
import numpy as np
import orjson

from knnd import AsyncClient
from knnd.client import errors, files
from knnd.client.calls import as_json
from knnd.client.methods import BlockingMethods
from knnd.model import operations, packed
from tests.servers import PATIENCE

OPERATIONS = {operation.name: operation for operation in operations.ALL}


class PlainHttp(BlockingMethods):
    """Sends what a person would with curl, and holds every answer to its operation's result model."""

    chunk_bytes = None
    has_dtypes = False

    def __init__(self, url):
        self._http = httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False, verify=False)

    def close(self):
        self._http.close()

    async def send(self, call):
        operation = OPERATIONS[call.operation.name]
        path = operation.path.format(name=_segment(call.name), id=_segment(call.id), alias=_segment(call.id))
        fields = {name: value for name, value in call.fields.items() if value is not None and name != "packed"}
        if operation.has_body:
            request = {"json": {name: _plain(name, value) for name, value in fields.items()}}
        else:
            request = {"params": fields}
        if operation.file == "upload":
            with files.reading(call.file) as source:
                request["content"] = source.read()
        if call.idempotency_key:
            request["headers"] = {"Idempotency-Key": call.idempotency_key}
        response = self._http.request(operation.method, path, **request)
        if not response.is_success:
            raise errors.from_response(response, response.content)
        assert response.status_code == operation.status
        if operation.file == "download":
            return call.file.write(response.content)
        if operation.result is None:
            assert not response.content
            return None
        operation.result.model_validate_json(response.content, strict=True, extra="forbid")
        return _compact(response.json(), operation, fields)


class Spread(PlainHttp):
    """Plain HTTP to a `RoundRobin` proxy."""

    def __init__(self, proxy):
        super().__init__(proxy.url)
        self._servers = proxy.servers

    def wait_until_built(self, name, **options):
        """Each server builds its own search structures."""
        for server in self._servers:
            with PlainHttp(server.url) as direct:
                description = direct.wait_until_built(name, **options)
        return description


def _segment(text):
    return quote(text, safe="").replace(".", "%2E") if text in (".", "..") else quote(text, safe="")


def _plain(name, value):
    if name == "vectors" and not np.isfinite(value).all():  # JSON has no other way to say it.
        return packed.pack(value)
    return orjson.loads(as_json(name, value))


def _compact(answer, operation, fields):
    """An answer in the form that the methods take from a door."""
    if operation is operations.QUERY_BATCH:
        counts = np.array([len(row) for row in answer["ids"]], np.int64)
        flat = {name: list(chain.from_iterable(answer[name])) for name in operation.arrays if name in answer}
        answer |= flat | {"counts": counts}
    if operation is operations.REGRESS_BATCH and isinstance(targets := fields.get("target"), list):
        answer["values"] = [row or [None] * len(targets) for row in answer["values"]]
    numeric = {"distances", "vectors", "confidence", "probabilities", "values"}.intersection(operation.arrays, answer)
    return answer | {name: np.array(answer[name], float) for name in numeric}


class Awaited:
    """An `AsyncClient` whose methods are run to their end."""

    def __init__(self, url, **options):
        self._loop, self._client = asyncio.new_event_loop(), AsyncClient(url, **options)

    def __getattr__(self, name):
        method = getattr(self._client, name)

        async def finish(started):
            return [item async for item in started] if inspect.isasyncgen(started) else await started

        return lambda *args, **options: self._loop.run_until_complete(finish(method(*args, **options)))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()
        self._loop.close()
