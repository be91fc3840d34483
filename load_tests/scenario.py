"""What all scenarios share: an index of their own, and calls whose answers are checked."""

import os
import secrets
import time
from collections.abc import Callable
from typing import Any, ClassVar

import httpx
import numpy as np
import orjson
from locust import FastHttpUser

HEADERS = {"Authorization": f"Bearer {key}"} if (key := os.environ.get("KNND_API_KEY")) else {}
QUERIES = 200

_RUN = secrets.token_hex(4)


class Scenario(FastHttpUser):
    abstract = True
    host = "http://127.0.0.1:8000"
    default_headers = HEADERS
    settings: ClassVar[dict[str, Any]]

    def on_start(self) -> None:
        self.random = np.random.default_rng()

    @classmethod
    def index(cls) -> str:
        return f"/indexes/load-{cls.__name__.lower()}-{_RUN}"

    @classmethod
    def prepare(cls, random: np.random.Generator) -> dict[str, Any]:
        """Make up the points and work out the right answers. Returns the body of the first write."""
        raise NotImplementedError

    @classmethod
    def set_up(cls, http: httpx.Client) -> None:
        """Kernels are compiled and structures built before the clock starts."""
        http.post("/indexes", json={"name": cls.index().removeprefix("/indexes/"), **cls.settings}).raise_for_status()
        http.post(f"{cls.index()}/vectors", content=_json(cls.prepare(np.random.default_rng(0)))).raise_for_status()
        while http.get(cls.index()).raise_for_status().json()["building"]:
            time.sleep(0.1)

    def call(self, name: str, method: str, path: str, body: Any, is_right: Callable[[Any], Any]) -> None:
        data = None if body is None else _json(body)
        label = f"{type(self).__name__}: {name}"
        with self.client.request(method, self.index() + path, label, data, catch_response=True) as response:
            if not 200 <= response.status_code < 300:
                response.failure(f"status {response.status_code}: {response.text}")
            elif not is_right(orjson.loads(response.content or b"null")):
                response.failure("wrong answer")


def column(answer: dict[str, Any], name: str) -> list[Any]:
    return [neighbor[name] for neighbor in answer["neighbors"]]


def _json(body: Any) -> bytes:
    return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
