"""Random operations on a stored index and on a dict, with thresholds so small that maintenance runs all the time."""

import shutil
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from knnd.engine.conditions import Conditions
from knnd.engine.snapshots.policy import SnapshotPolicy
from knnd.errors import ConflictError, InvalidInputError
from knnd.model.settings import Changes
from knnd.resources import clock
from knnd.search.protocol import SearchParams
from knnd.store.filters.parser import parse_filter
from knnd.store.memory.schedule import Schedule
from knnd.store.memory.store import MemoryStore
from knnd.store.points import Columns
from tests.index.catalogs import (
    SetClock,
    attempt,
    copy_as_if_killed,
    expiries_in,
    exported,
    new,
    opened,
    points_in,
    some_ids,
    writing,
)

TINY = Schedule(pause_seconds=0.001, tail_rows=3, idle_tail_rows=1, merge_ratio=1, cheap_rows=2, stale_share=0.5)
EAGER = SnapshotPolicy(poll_seconds=0.01, least_log_bytes=0, row_bytes=0, least_points=4, rest_factor=0)
QUERIES = np.array([[0.0, 0.0], [1.5, 2.0]])
FILTERS = {
    "none": (None, lambda metadata: True),
    "red": ({"label": "red"}, lambda metadata: metadata.get("label") == "red"),
    "not red": ({"label": {"$ne": "red"}}, lambda metadata: metadata.get("label") != "red"),
    "late": ({"year": {"$gte": 2}}, lambda metadata: metadata.get("year", 0) >= 2),
}

vectors = st.lists(st.integers(0, 3), min_size=2, max_size=2)  # A small grid, so that ties are everywhere.
labels = st.sampled_from(["red", "blue"])
objects = st.fixed_dictionaries({}, optional={"label": labels, "year": st.integers(0, 3)})
numbers = st.integers(0, 40)


class StoredIndex(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.catalog_stack = Path(tempfile.mkdtemp()), ExitStack()
        self.path = self.folder / "0"
        self.model = {}  # Id to (vector, metadata), oldest first.
        self.next_id, self.divisors = 0, [1.0, 1.0]
        self.expiries, self.own_ttls, self.ttl = {}, {}, None
        self.answered = []  # Each write that had a key, as a call, and its first answer.
        self.time_patch = mock.patch.object(clock, "now", SetClock())
        self.clock = self.time_patch.start()

    @initialize(as_id=st.sampled_from([int, str]), algorithm=st.sampled_from(["auto", "kd_tree", "ball_tree"]))
    def create(self, as_id, algorithm):
        self.as_id = as_id
        self.open()
        self.catalog.create(new(algorithm=algorithm, leaf_size=2))

    def open(self):
        options = {"new_store": partial(MemoryStore, schedule=TINY), "policy": EAGER}
        self.catalog = self.catalog_stack.enter_context(opened(self.path, **options))

    def teardown(self):
        self.catalog_stack.close()
        self.time_patch.stop()
        shutil.rmtree(self.folder)

    @property
    def index(self):
        return self.catalog.get("points")

    def put(self, point_id, vector, metadata, label=None, ttl=None, renews=True):
        if renews:
            self.own_ttls[point_id] = own = ttl or (self.own_ttls[point_id] if point_id in self.model else None)
            self.expiries[point_id] = self.clock.time + (own or self.ttl or np.inf)
        old_vector, old_metadata = self.model.pop(point_id, (None, {}))
        metadata = (old_metadata if metadata is None else metadata) | ({"label": label} if label else {})
        self.model[point_id] = (vector or old_vector, metadata)
        self.next_id = max(self.next_id, int(point_id) + 1)

    @rule(
        rows=st.dictionaries(numbers, st.tuples(vectors, objects, labels), min_size=1, max_size=25),
        given=st.sampled_from(["v", "vm", "vl", "vml", "m", "l"]),
        replace_all=st.sampled_from([False] * 9 + [True]),
    )
    def write(self, rows, given, replace_all):
        rows = {
            self.as_id(n): [v if c in given else None for c, v in zip("vml", row, strict=True)]
            for n, row in rows.items()
        }
        columns = [None if column[0] is None else column for column in zip(*rows.values(), strict=True)]
        write = writing(columns[0], list(rows), columns[1], labels=columns[2], replace_all=replace_all)
        if "v" not in given and (replace_all or not rows.keys() <= self.model.keys()):
            with pytest.raises(InvalidInputError):
                self.index.write(write)
            return
        if replace_all:
            self.model.clear()
        for point_id, row in rows.items():
            self.put(point_id, *row)
        assert self.index.write(write).count == len(self.model)

    @precondition(lambda self: self.as_id is int)
    @rule(rows=st.lists(vectors, min_size=1, max_size=40))
    def append(self, rows):
        assert self.index.write(writing(rows)).ids.tolist() == list(range(self.next_id, self.next_id + len(rows)))
        for vector in rows:
            self.put(self.next_id, vector, {})

    @precondition(lambda self: self.model)
    @rule(position=numbers, year=st.none() | st.integers(0, 3))
    def patch(self, position, year):
        point_id = list(self.model)[position % len(self.model)]
        self.index.patch_metadata(some_ids(point_id), {"year": year})
        merged = self.model[point_id][1] | {"year": year}
        self.put(point_id, None, {key: value for key, value in merged.items() if value is not None}, renews=False)

    def keyed(self, call):
        """Make a write under a new key, and keep it for `repeat`."""
        call = partial(call, attempt(str(len(self.answered))))
        self.answered.append((call, answer := call()))
        return answer

    @rule(
        rows=st.dictionaries(numbers, st.tuples(vectors, labels, st.integers(0, 3)), min_size=1, max_size=8),
        only=st.sampled_from([None, None, "new", "existing"]),
        required=st.sampled_from(list(FILTERS)),
        replaced=st.sampled_from(["none", "none", "red", "late"]),
        flags=st.tuples(*[st.booleans()] * 3),
        ttl=st.sampled_from([None, 1, 3]),
    )
    def write_on_conditions(self, rows, only, required, replaced, flags, ttl):
        (if_newer, merge, skip), rows = flags, {self.as_id(n): row for n, row in rows.items()}
        given = {key: {"year": year} | ({} if merge else {"label": label}) for key, (_, label, year) in rows.items()}

        def passes(key):
            if key not in self.model:
                return only != "existing"
            old = self.model[key][1]
            return (
                only != "new" and FILTERS[required][1](old) and not (if_newer and old.get("year", -1) >= rows[key][2])
            )

        conditions = Conditions(only, parse_filter(FILTERS[required][0]), "year" if if_newer else None, skip)
        options = {
            "merge": merge,
            "ttl": ttl,
            "conditions": conditions,
            "replacing": parse_filter(FILTERS[replaced][0]),
        }
        write = writing([row[0] for row in rows.values()], list(rows), list(given.values()), **options)

        def call(key):
            ids, count, deleted, skipped = self.index.write(write, attempt=key)
            return ids.tolist(), count, deleted, skipped.tolist()

        written, skipped = list(filter(passes, rows)), [key for key in rows if not passes(key)]
        if skipped and not skip:
            with pytest.raises(ConflictError):
                self.keyed(call)
            return
        matches = [key for key, (_, old) in self.model.items() if replaced != "none" and FILTERS[replaced][1](old)]
        for key in (stale := set(matches) - set(rows)):
            del self.model[key]
        for key in written:
            self.put(
                key, rows[key][0], (self.model[key][1] if merge and key in self.model else {}) | given[key], ttl=ttl
            )
        assert self.keyed(call) == (written, len(self.model), len(stale), skipped)

    @rule(chosen=st.none() | st.lists(numbers, min_size=1), name=st.sampled_from(["red", "not red"]), label=labels)
    def update(self, chosen, name, label):
        (document, matches), ids = FILTERS[name], chosen and list(map(self.as_id, chosen))
        found = [key for key in dict.fromkeys(ids or self.model) if key in self.model and matches(self.model[key][1])]
        arguments = ids and some_ids(*ids), parse_filter(document), {"label": label}
        assert self.keyed(lambda key: self.index.update(*arguments, key)) == len(found)
        for key in found:
            self.put(key, None, None, label, renews=False)

    @precondition(lambda self: self.answered)
    @rule(position=numbers)
    def repeat(self, position):
        call, answer = self.answered[position % len(self.answered)]
        assert call() == answer

    @rule(ttl=st.sampled_from([None, 5]))
    def set_ttl(self, ttl):
        self.index.configure(Changes(ttl=ttl or "none"))
        self.ttl = ttl

    @rule(sweep=st.booleans())
    def let_time_pass(self, sweep):
        self.clock.time += 2  # Each ttl is odd, so whatever has expired did so a second ago.
        self.model = {key: point for key, point in self.model.items() if self.expiries[key] > self.clock.time}
        if sweep:
            self.index.expire()

    @rule(chosen=st.none() | st.lists(numbers, max_size=10), name=st.sampled_from(list(FILTERS)))
    def delete(self, chosen, name):
        document, matches = FILTERS["red" if chosen is None and name == "none" else name]
        ids = None if chosen is None else list(map(self.as_id, chosen))
        doomed = [key for key, (_, metadata) in self.model.items() if matches(metadata) and (ids is None or key in ids)]
        if name == "not red" and ids != [] and self.model and all("label" not in m for _, m in self.model.values()):
            with pytest.raises(InvalidInputError, match="no point has"):
                self.index.delete(None if ids is None else some_ids(*ids), parse_filter(document))
            return
        assert self.index.delete(None if ids is None else some_ids(*ids), parse_filter(document)) == len(doomed)
        for point_id in doomed:
            del self.model[point_id]

    @rule(divisors=st.sampled_from([[1.0, 1.0], [2.0, 0.5]]), algorithm=st.sampled_from([None, "brute", "kd_tree"]))
    def configure(self, divisors, algorithm):
        self.index.configure(Changes(scale=divisors, algorithm=algorithm))
        self.divisors = divisors

    @rule()
    def let_maintenance_finish(self):
        self.index.wait_until_built()

    @rule()
    def snapshot(self):
        self.index.snapshot()

    @rule()
    def restore_from_a_download(self):
        self.catalog.restore("points", exported(self.index, self.folder / "backup"), replace=True)

    @rule(killed=st.booleans())
    def restart(self, killed):
        if killed:
            self.path = copy_as_if_killed(self.catalog, self.path, self.folder / str(int(self.path.name) + 1))
        self.catalog_stack.close()
        self.open()

    @invariant()
    def holds_the_same_points_in_the_same_order(self):
        view = self.index.view
        assert points_in(view) == [(point_id, *rest) for point_id, rest in self.model.items()]
        assert expiries_in(view) == {key: self.expiries[key] for key in self.model if self.expiries[key] < np.inf}
        assert view.count() == len(self.model)
        assert view.page(None, 1_000, Columns(ids=True)).ids.tolist() == sorted(self.model)

    @invariant()
    def finds_the_same_neighbours(self):
        for document, matches in FILTERS.values():
            candidates = {key: np.array(vector) for key, (vector, metadata) in self.model.items() if matches(metadata)}
            expected = []
            for query in QUERIES:
                squares = {key: (((vector - query) / self.divisors) ** 2).sum() for key, vector in candidates.items()}
                expected += sorted(squares, key=squares.get)[:7]
            found = self.index.view.search(QUERIES, SearchParams(k=7), parse_filter(document), Columns(ids=True))
            assert found.points.ids.tolist() == expected


TestStoredIndex = StoredIndex.TestCase
TestStoredIndex.settings = settings(
    max_examples=40, stateful_step_count=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
