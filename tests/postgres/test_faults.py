"""Three servers under concurrent clients and faults. FAULT_ROUNDS says how many rounds; FAULT_SEED varies them."""

import io
import itertools
import os
import random
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import knnd
from tests.postgres import history
from tests.postgres.history import Event

ROUNDS = int(os.environ.get("FAULT_ROUNDS", "4"))
PATIENCE = 120


class Round:
    """Clients that pick a server at random for each call, and record it."""

    def __init__(self, servers, number):
        self.servers, self.events, self.stopping = servers, [], threading.Event()
        self.ledger, self.counter, self.flicker = (f"/indexes/{name}{number}" for name in ("l", "c", "f"))
        self._values = itertools.count(1)

    def send(self, method, path, server=None, **request):
        """The response, or None if the outcome is unknown."""
        try:
            response = (server or random.choice(self.servers)).http.request(method, path, **request)
        except httpx.TransportError:
            response = None
        if response is None or response.status_code == 503:
            time.sleep(0.02)
            return None
        assert response.is_success or response.status_code in (404, 409), response.text
        return response

    def insist(self, method, path, **request):
        deadline = time.monotonic() + PATIENCE
        while (response := self.send(method, path, **request)) is None:
            assert time.monotonic() < deadline, f"{method} {path} never got through"
        return response

    def record(self, kind, value, began, response):
        outcome = "unknown" if response is None else "done" if response.is_success else "refused"
        self.events.append(Event(kind, value, outcome, began, time.monotonic()))

    def prepare(self):
        for path in (self.ledger, self.counter):
            self.insist("POST", "/indexes", json={"name": path.rpartition("/")[2], "dimension": 1})
        first = {"ids": [0], "vectors": [[0]], "metadata": [{"n": 0}]}
        self.insist("POST", f"{self.counter}/vectors", json=first).raise_for_status()
        self.become(None)

    def add(self):
        began, value = time.monotonic(), next(self._values)
        self.record("add", value, began, self.send("POST", f"{self.ledger}/vectors", json={"vectors": [[value]]}))

    def add_with_retries(self):
        began, value, key = time.monotonic(), next(self._values), {"Idempotency-Key": uuid.uuid4().hex}
        response = self.insist("POST", f"{self.ledger}/vectors", json={"vectors": [[value]]}, headers=key)
        self.record("add", value, began, response)

    def list(self, send=None, **options):
        """By a search, which takes the short cut. Each value is its own distance."""
        began, query = time.monotonic(), {"vector": [0], "k": 1000}
        if (response := (send or self.send)("POST", f"{self.ledger}/query", json=query, **options)) is not None:
            self.record("list", distances(response), began, response)

    def get(self, send=None, **options):
        began = time.monotonic()
        if (response := (send or self.send)("GET", f"{self.counter}/vectors/0", **options)) is None:
            return None
        self.record("get", number := response.json()["metadata"]["n"], began, response)
        return number

    def swap(self):
        if (number := self.get()) is not None:
            began, write = time.monotonic(), {"ids": [0], "metadata": [{"n": number + 1}], "if": {"n": number}}
            self.record("swap", number + 1, began, self.send("POST", f"{self.counter}/vectors", json=write))

    def become(self, generation):
        began = time.monotonic()
        if generation is None:
            self.insist("DELETE", self.flicker)
        else:
            self.insist("PUT", f"{self.flicker}/snapshot?replace=true", content=snapshot(generation)).raise_for_status()
        self.events.append(Event("become", generation, "done", began, time.monotonic()))

    def flick(self):
        self.become(next(self._values) if random.random() < 0.7 else None)
        self.stopping.wait(0.15)

    def mark(self):
        began, value = time.monotonic(), next(self._values)
        self.record("mark", value, began, self.send("POST", f"{self.flicker}/vectors", json={"vectors": [[value]]}))

    def look(self, send=None, **options):
        began, query = time.monotonic(), {"vector": [0], "k": 1000}
        if (response := (send or self.send)("POST", f"{self.flicker}/query", json=query, **options)) is not None:
            seen = (None, [])
            if response.is_success:
                seen = response.json()["neighbors"][0]["label"], distances(response)[1:]
            self.events.append(Event("look", seen, "done", began, time.monotonic()))

    def take_snapshot(self):
        self.send("POST", f"{random.choice([self.ledger, self.counter])}/snapshot")
        self.stopping.wait(0.3)

    def wait_for_calls(self, count, clients):
        def done():
            return sum(event.outcome == "done" for event in self.events)

        goal = done() + count
        while done() < goal and not any(client.done() for client in clients):
            time.sleep(0.01)

    def run(self, fault):
        def repeat(step):
            for _ in range(300):
                if not self.stopping.wait(0.005):
                    step()

        self.prepare()
        writers = [self.add, self.add_with_retries, self.swap, self.swap, self.flick, self.mark, self.take_snapshot]
        with ThreadPoolExecutor(16) as threads:
            clients = [threads.submit(repeat, step) for step in [*writers, self.list, self.get, self.look]]
            try:
                self.wait_for_calls(random.randrange(20, 40), clients)
                fault()
                self.wait_for_calls(80, clients)
            finally:
                self.stopping.set()
        for client in clients:
            client.result()
        for server in self.servers:
            if server.process.poll() is not None:
                server.start()
            for read in (self.list, self.get, self.look):
                read(self.insist, server=server)
        for path in (self.ledger, self.counter, self.flicker):
            self.insist("DELETE", path)
        return self.events


def distances(response):
    return [round(each["distance"]) for each in response.json()["neighbors"]]


def snapshot(generation):
    with knnd.open() as database:
        database.create("source", 1)
        database.write("source", [[0]], labels=[generation])
        database.backup("source", file := io.BytesIO())
    return file.getvalue()


def kill_a_server(deployment):
    random.choice(deployment.servers).kill()


def pause_a_server(deployment):
    with random.choice(deployment.servers).paused():
        time.sleep(random.choice([0.2, 0.2, 0.5, 2.5]))


def crash_the_database(deployment):
    deployment.postgres.crash()
    deployment.postgres.start()


def cut_commits(deployment):
    deployment.cutter.cuts += random.choices(["before", "after", "late", None], k=16)


def test_no_write_is_lost_or_doubled_and_no_read_is_stale(deploy):
    random.seed(os.environ.get("FAULT_SEED", "0"))
    deployment, totals = deploy(), Counter()
    with ThreadPoolExecutor() as threads:
        servers = list(threads.map(lambda server: server.start(), [deployment.add() for _ in range(3)]))
    faults = itertools.cycle([cut_commits, pause_a_server, crash_the_database, kill_a_server])
    for number, fault in zip(range(ROUNDS), faults, strict=False):
        deployment.cutter.cuts += random.choices(["before", "after", "late", None], k=2)
        events = Round(servers, number).run(lambda fault=fault: fault(deployment))
        history.check(events)
        totals.update((event.kind, event.outcome) for event in events)
        assert not [server.log for server in servers if "Traceback" in server.log]
    print(f"{ROUNDS} rounds, {deployment.cutter.made} cuts: {sorted(totals.items())}")
    assert all(totals[kind, "done"] for kind in ("add", "list", "swap", "get", "become", "mark", "look"))
    assert deployment.cutter.made


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ([("add", 1), ("list", [])], "lost"),
        ([("add", 1), ("list", [1, 1])], "doubled"),
        ([("swap", 1), ("swap", 1)], "two swaps won"),
        ([("swap", 1), ("get", 0)], "stale"),
        ([("become", 1), ("become", None), ("look", (1, []))], "stale"),
        ([("become", 1), ("mark", 5), ("become", 2), ("look", (2, [5]))], "earlier index"),
        ([("become", 1), ("mark", 5), ("look", (1, []))], "lost"),
    ],
)
def test_the_checks_notice_a_wrong_history(steps, problem):
    with pytest.raises(AssertionError, match=problem):
        history.check([Event(kind, value, "done", time, time + 0.5) for time, (kind, value) in enumerate(steps)])
