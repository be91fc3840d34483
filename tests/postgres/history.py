"""What concurrent clients asked and were told, and the checks that one server would pass."""

import math
from collections import Counter
from typing import Any, NamedTuple


class Event(NamedTuple):
    """One call. `outcome` is "done", "refused" (it changed nothing) or "unknown"."""

    kind: str
    value: Any
    outcome: str
    began: float
    ended: float


def of(events, kind, *outcomes):
    return [event for event in events if event.kind == kind and event.outcome in outcomes]


def check_ledger(events):
    """Each "add" stores a new value under a generated id, and each "list" gives all values."""
    adds, lists = of(events, "add", "done"), of(events, "list", "done")
    possible = {event.value for event in of(events, "add", "done", "unknown")}
    for read in lists:
        seen = set(read.value)
        assert len(seen) == len(read.value), f"doubled: {Counter(read.value).most_common(1)}"
        assert seen <= possible, f"refused, yet stored: {seen - possible}"
        owed = {add.value for add in adds if add.ended < read.began}
        owed = owed.union(*(earlier.value for earlier in lists if earlier.ended < read.began))
        assert owed <= seen, f"lost or stale: {owed - seen}"


def check_counter(events):
    """Each "swap" sets a number if the stored one is the one before, and each "get" gives it."""
    swaps, gets = of(events, "swap", "done"), of(events, "get", "done")
    numbers = [swap.value for swap in swaps]
    assert len(set(numbers)) == len(numbers), f"two swaps won: {Counter(numbers).most_common(1)}"
    tried = {0, *(swap.value for swap in of(events, "swap", "done", "unknown"))}
    for read in gets:
        assert set(range(read.value + 1)) <= tried, f"refused, yet stored: {read}"
        least = max((each.value for each in swaps + gets if each.ended < read.began), default=0)
        assert read.value >= least, f"lost or stale: {read} after {least}"


def check_generations(events):
    """One client makes each "become" in turn: a restore of a numbered generation, or a drop, which gives None.

    A "mark" writes a new value into whichever is there. A "look" gives the generation and its marks.
    """
    steps, marks = of(events, "become", "done"), {mark.value: mark for mark in of(events, "mark", "done")}
    ends = [*steps[1:], Event("become", None, "done", math.inf, math.inf)]
    for read in of(events, "look", "done"):
        generation, seen = read.value
        fitting = [
            (step, end)
            for step, end in zip(steps, ends, strict=True)
            if step.value == generation and step.began < read.ended and read.began < end.ended
        ]
        assert fitting, f"stale: {read}"
        step, end = fitting[0]
        strays = [value for value in seen if value in marks and marks[value].ended < step.began]
        assert not strays, f"marks of an earlier index: {strays}"
        if generation is not None:
            before = min(read.began, end.began)
            owed = {value for value, mark in marks.items() if step.ended < mark.began and mark.ended < before}
            assert owed <= set(seen), f"lost or stale: {owed - set(seen)}"


def check(events):
    check_ledger(events)
    check_counter(events)
    check_generations(events)
