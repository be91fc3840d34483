"""The scenarios, with their indexes made before the run and dropped after it, and the server's memory watched."""

import logging
import statistics
import time
from typing import Any

import gevent
import httpx
from locust import events
from locust.env import Environment
from prometheus_client.parser import text_string_to_metric_families

from load_tests.mixed import Mixed
from load_tests.reading import Classification, Embeddings, Geocoding
from load_tests.scenario import HEADERS, Scenario

__all__ = ["Classification", "Embeddings", "Geocoding", "Mixed"]

SAMPLE_SECONDS = 5
SAMPLES_TO_JUDGE = 48  # A shorter run is still warming up.
ALLOWED_GROWTH = 1.1

log = logging.getLogger(__name__)
logging.getLogger("httpx").setLevel(logging.WARNING)
resident_megabytes: list[int] = []


def connect(environment: Environment) -> httpx.Client:
    return httpx.Client(base_url=environment.host or Scenario.host, headers=HEADERS, timeout=300, trust_env=False)


@events.init.add_listener
def set_up(environment: Environment, **_: Any) -> None:
    with connect(environment) as http:
        for scenario in environment.user_classes:
            scenario.set_up(http)
    gevent.spawn(watch_memory, environment)


@events.quitting.add_listener
def tear_down(environment: Environment, **_: Any) -> None:
    environment.runner.stop()  # After a signal the users still run, and would find their indexes gone.
    log.info("The server's resident memory every %d s, in MB: %s", SAMPLE_SECONDS, resident_megabytes)
    if not environment.stats.total.num_requests or memory_grew():
        log.error("The server's memory kept growing" if memory_grew() else "No request was made")
        environment.process_exit_code = 1
    with connect(environment) as http:
        for scenario in environment.user_classes:
            http.delete(scenario.index())


def watch_memory(environment: Environment) -> None:
    with connect(environment) as http:
        while True:
            for family in text_string_to_metric_families(http.get("/metrics").raise_for_status().text):
                if family.name == "process_resident_memory_bytes":
                    resident_megabytes.append(round(family.samples[0].value / 1e6))
            time.sleep(SAMPLE_SECONDS)


def memory_grew() -> bool:
    """From the second quarter of the run to the last."""
    if len(resident_megabytes) < SAMPLES_TO_JUDGE:
        return False
    quarter = len(resident_megabytes) // 4
    early, late = resident_megabytes[quarter : 2 * quarter], resident_megabytes[-quarter:]
    return statistics.median(late) > ALLOWED_GROWTH * statistics.median(early)
