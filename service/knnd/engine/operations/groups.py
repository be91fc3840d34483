"""`group_by`: the nearest groups of points, each with its nearest members.

One search for more than k points mostly settles it. Groups that are still missing are sought among the points of
all other groups, and members that are missing among the points of their own, so no group is too large or too far.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain, count, islice, pairwise

import numpy as np

from knnd.engine.answers import GROUP
from knnd.engine.operations.group_keys import in_one_of, keys_of
from knnd.engine.operations.selections import Queries, Selection
from knnd.errors import InvalidInputError, Place
from knnd.model import limits
from knnd.resources import cancellation
from knnd.store.filters.conditions import AllOf, Filter, Not
from knnd.store.filters.on_values import HasValue
from knnd.store.points import Columns
from knnd.store.protocol import Found, View

_GROWTH = 4
_DEPTH_PER_MEMBER = 5  # Where groups are few and large, this fills them without a second search.
_MARGIN, _FADING = 1.25, 0.98
_DEEPEST_START = 2_000
_MOST_DEPTHS = 1_024

# How many points recent queries had to pass to meet k groups. Starting that deep saves a second search.
_depths: dict[Hashable, float] = {}

_Groups = dict[Hashable, list[int]]  # Each group's members, as positions among the candidates. The nearest is first.


class _Candidates:
    """The points that may be chosen for some queries: all of their first search, then the members from later ones."""

    def __init__(self, first: Found) -> None:
        self._parts, self._positions = [first], count(len(first.distances))

    def add(self, found: Found, groups: _Groups) -> _Groups:
        """Keep the members of a later search, and return the groups with their new positions."""
        members = np.fromiter(chain.from_iterable(groups.values()), np.int64)
        self._parts.append(found.take(np.array([0, len(members)]), members))
        return {key: list(islice(self._positions, len(each))) for key, each in groups.items()}

    def take(self, offsets: list[int], positions: list[int]) -> Found:
        return Found.concatenate(self._parts).take(np.array(offsets), np.array(positions, np.int64))


@dataclass(slots=True)
class Grouping(Selection):
    """Chooses the `size` nearest points of each of the k nearest groups. Without k, of all groups in the radius."""

    k: int | None
    path: str
    size: int

    def __post_init__(self) -> None:
        if (self.k or 1) * self.size > limits.K:
            raise InvalidInputError(("k times ", Place("group_size"), f" may be at most {limits.K:,}"))

    @property
    def most(self) -> int | None:
        return self.k and self.k * self.size

    def depth(self, view: View) -> int:
        if self.k is None:
            return limits.K
        least = self.k * (2 if self.size == 1 else _DEPTH_PER_MEMBER * self.size)
        return min(limits.K, max(least, int(_MARGIN * _depths.get(self._name_in(view), 0))))

    def columns(self, fields: tuple[str, ...]) -> Columns:
        return Columns(ids=True, fields=fields if self.path in fields else (*fields, self.path))

    def choose(self, queries: Queries, depth: int) -> Found:
        first = queries.nearest(self.k and depth)
        candidates, keys = _Candidates(first), keys_of(first.points.fields[self.path])
        offsets, chosen = [0], list[int]()
        for number, (start, stop) in enumerate(pairwise(first.offsets.tolist())):
            cancellation.check()
            groups = self._grouped(keys[start:stop], start, self.k)
            if self.k and stop - start == depth:  # More points lie beyond.
                wanting = self._add_groups(queries, number, candidates, groups, range(start, stop))
                self._add_members(queries, number, candidates, groups, wanting)
            chosen += chain.from_iterable(groups.values())
            offsets.append(len(chosen))
        found = candidates.take(offsets, chosen)
        found.points.fields = {**found.points.fields, GROUP: found.points.fields[self.path]}
        return found

    def _grouped(self, keys: list[Hashable], start: int, most: int | None) -> _Groups:
        """The first `most` groups among one query's candidates, whose positions count from `start`."""
        groups: _Groups = {}
        size, places = self.size, len(keys) if most is None else most * self.size
        for position, key in enumerate(keys, start):
            if key not in groups:
                if key is None or len(groups) == most:
                    continue
                groups[key] = []
            if len(members := groups[key]) < size:
                members.append(position)
                if not (places := places - 1):
                    break
        return groups

    def _search(self, queries: Queries, number: int, depth: int, among: Filter, most: int) -> tuple[Found, _Groups]:
        found = queries.some(number, number + 1).nearest(depth, among)
        return found, self._grouped(keys_of(found.points.fields[self.path]), 0, most)

    def _add_groups(
        self, queries: Queries, number: int, candidates: _Candidates, groups: _Groups, span: range
    ) -> list[Hashable]:
        """Search on from the candidates `span` until there are k groups. Returns those that may lack members."""
        assert self.k
        depth, latest, passed = len(span), groups, -span.start  # Added to a position in `latest`, it counts points.
        wanting, reach = self._not_full(groups), span.stop
        while len(groups) < self.k:
            cancellation.check()
            passed, depth = passed + reach, min(limits.K, _GROWTH * depth)
            others = AllOf((HasValue(self.path), Not(in_one_of(self.path, groups))))
            found, latest = self._search(queries, number, depth, others, self.k - len(groups))
            groups |= candidates.add(found, latest)
            if (reach := len(found.distances)) < depth or not latest:
                break
            wanting += self._not_full(latest)
        if len(groups) == self.k:
            self._note_depth(queries.view, passed + next(reversed(latest.values()))[0] + 1)
        return wanting

    def _add_members(
        self, queries: Queries, number: int, candidates: _Candidates, groups: _Groups, wanting: list[Hashable]
    ) -> None:
        """Fill up the groups `wanting`. Each search completes at least one, unless it is approximate."""
        depth = 0
        while wanting:
            cancellation.check()
            depth = min(limits.K, _GROWTH * max(depth, len(wanting) * self.size))
            found, latest = self._search(queries, number, depth, in_one_of(self.path, wanting), len(wanting))
            is_all = len(found.distances) < depth
            complete = {key: members for key, members in latest.items() if is_all or len(members) == self.size}
            groups |= candidates.add(found, complete)
            wanting = [key for key in wanting if key not in complete] if complete and not is_all else []

    def _not_full(self, groups: _Groups) -> list[Hashable]:
        return [key for key, members in groups.items() if len(members) < self.size]

    def _note_depth(self, view: View, passed: int) -> None:
        if len(_depths) >= _MOST_DEPTHS:
            _depths.clear()
        name = self._name_in(view)
        _depths[name] = min(_DEEPEST_START, max(passed, _FADING * _depths.get(name, 0)))

    def _name_in(self, view: View) -> Hashable:
        return view.state.settings.name, self.k, self.path
