"""Probes and metrics."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from knnd.errors import UnavailableError
from knnd.model.indexes import Status
from knnd.server.observability import metrics
from knnd.server.replies import Reply
from knnd.server.routing import Router
from knnd.server.service import Call, Service

router = Router("Operations")


@router.add("GET", "/health", Status, "inline", public=True)
def health(call: Call) -> dict[str, Any]:
    """The process is alive."""
    return {"status": "ok"}


@router.add("GET", "/ready", Status, "inline", public=True)
def ready(call: Call) -> dict[str, Any]:
    """The stored indexes are loaded."""
    if not call.database.ready:
        raise UnavailableError("the stored indexes are still loading", "loading")
    return {"status": "ok"}


@router.add("GET", "/metrics", "text/plain", "status")
def read_metrics(call: Call) -> Reply:
    """In Prometheus's text format."""
    content_type = b"content-type", b"text/plain; version=0.0.4; charset=utf-8"
    return Reply(200, (content_type,), generate_latest(_Everything(call.service)))


@dataclass
class _Everything(Collector):
    service: Service

    def collect(self) -> Iterator[Metric]:
        yield from self.service.metrics.families()
        yield metrics.lane_family(self.service.lanes)
        yield from metrics.index_families(self.service.database)
        yield from metrics.memory_families(self.service.database.budget)
        yield from ProcessCollector(registry=None).collect()
