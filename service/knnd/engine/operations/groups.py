"""`group_by`: the nearest groups of points, each with its nearest members.

One search for more than k points mostly settles it. Groups that are still missing are sought among the points of
all other groups, and members that are missing among the points of their own, so no group is too large or too far.
"""

import threading
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from cachetools import LRUCache

from knnd.engine.answers import GROUP
from knnd.engine.operations.selections import Chosen, Queries, Selection
from knnd.errors import InvalidInputError, Place
from knnd.kernels.columns.instants import NO_INSTANT
from knnd.model import limits
from knnd.resources import cancellation, reservation
from knnd.store.columns.normalization import Instants, all_composed, composed
from knnd.store.filters.conditions import AllOf, Filter, Not
from knnd.store.filters.on_values import HasValue, ItselfOneOf, one_of
from knnd.store.points import Columns, Field, Points
from knnd.store.protocol import Found, View

_GROWTH = 4
_DEPTH_PER_MEMBER = 5  # Where groups are few and large, this fills them without a second search.
_MARGIN, _FADING = 1.25, 0.98
_DEEPEST_START = 2_000
_PARSED_GROWTH = 4

# How many points recent queries had to pass to meet k groups. Starting that deep saves a second search.
_depths: LRUCache[Hashable, float] = LRUCache(1_024)
_depths_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class _Key:
    """The key of a value that cannot be its own: a boolean, which Python takes for a number, or an instant."""

    meaning: Hashable
    value: Any = field(compare=False)


@dataclass(slots=True)
class _Group:
    """A group's nearest members so far, as positions in the candidates of one search."""

    value: Any
    found: Found
    members: list[int]
    is_complete: bool = False


@dataclass(frozen=True)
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
        with _depths_lock:
            usual = _depths.get((view.state.settings.name, self), 0)
        least = self.k * (2 if self.size == 1 else _DEPTH_PER_MEMBER * self.size)
        return min(limits.K, max(least, int(_MARGIN * usual)))

    def columns(self, wanted: Columns) -> Columns:
        return wanted._replace(fields=tuple({*wanted.fields, self.path}))

    def choose(self, queries: Queries) -> Iterator[Chosen]:
        depth = self.k and self.depth(queries.view)
        found = queries.nearest(depth)
        keys = _keys(found.points.fields[self.path])
        if not len(queries):
            yield self._named(Chosen.among(found, [], np.empty(0, np.int64)))
        for number, (start, stop) in enumerate(pairwise(found.offsets.tolist())):
            cancellation.check()
            groups = self._grouped(found, keys, range(start, stop), depth, self.k)
            exact = found.exact
            if self.k and depth and stop - start == depth:
                one = queries if len(queries) == 1 else queries.some(number, number + 1)
                exact &= self._add_groups(one, groups, start, depth) & self._add_members(one, groups)
            yield self._named(_gathered(list(groups.values()), found, exact))

    def _grouped(
        self, found: Found, keys: list[Hashable], span: range, depth: int | None, most: int | None
    ) -> dict[Hashable, _Group]:
        """The first `most` groups among one query's candidates, of which it had asked for `depth`."""
        groups: dict[Hashable, _Group] = {}
        places = len(span) if most is None else most * self.size
        for position, key in enumerate(keys[span.start : span.stop], span.start):
            if key not in groups:
                if key is None or len(groups) == most:
                    continue
                groups[key] = _Group(key.value if isinstance(key, _Key) else key, found, [])
            if len(members := groups[key].members) < self.size:
                members.append(position)
                if not (places := places - 1):
                    break
        for group in groups.values():
            group.is_complete = len(group.members) == self.size or len(span) != depth
        return groups

    def _search(self, query: Queries, depth: int, among: Filter, most: int) -> tuple[dict[Hashable, _Group], Found]:
        found = query.nearest(depth, among)
        keys = _keys(found.points.fields[self.path])
        return self._grouped(found, keys, range(len(keys)), depth, most), found

    def _add_groups(self, query: Queries, groups: dict[Hashable, _Group], start: int, depth: int) -> bool:
        """Search on until there are k groups, or no more. Returns whether those searches were exact."""
        assert self.k
        exact, passed = True, 0  # The points of the searches before the last.
        while len(groups) < self.k:
            cancellation.check()
            passed, start, depth = passed + depth, 0, min(limits.K, _GROWTH * depth)
            others = AllOf((HasValue(self.path), Not(self._one_of(list(groups.values())))))
            more, found = self._search(query, depth, others, self.k - len(groups))
            groups |= more
            exact &= found.exact
            if len(found.distances) < depth or not more:
                break
        if len(groups) == self.k:
            passed += next(reversed(groups.values())).members[0] - start + 1
            with _depths_lock:
                key = query.view.state.settings.name, self
                _depths[key] = min(_DEEPEST_START, max(passed, _FADING * _depths.get(key, 0)))
        return exact

    def _add_members(self, query: Queries, groups: dict[Hashable, _Group]) -> bool:
        """Fill up the groups. Each search completes at least one. Returns whether those searches were exact."""
        exact, depth = True, 0
        while wanting := [group for group in groups.values() if not group.is_complete]:
            cancellation.check()
            depth = min(limits.K, _GROWTH * max(depth, len(wanting) * self.size))
            better, found = self._search(query, depth, self._one_of(wanting), len(wanting))
            groups |= {key: group for key, group in better.items() if group.is_complete}
            exact &= found.exact
            if len(found.distances) < depth or not any(group.is_complete for group in better.values()):
                break
        return exact

    def _one_of(self, groups: list[_Group]) -> Filter:
        return one_of(self.path, [group.value for group in groups], ItselfOneOf)

    def _named(self, chosen: Chosen) -> Chosen:
        fields = {**chosen.points.fields, GROUP: chosen.points.fields[self.path]}
        return chosen._replace(points=replace(chosen.points, fields=fields))


def _gathered(groups: list[_Group], first: Found, exact: bool) -> Chosen:
    """The members of the groups, one group after the other."""
    searches = {id(group.found): group.found for group in groups} or {id(first): first}
    starts = dict(
        zip(searches, accumulate((len(each.distances) for each in searches.values()), initial=0), strict=False)
    )
    members = np.array([starts[id(group.found)] + member for group in groups for member in group.members], np.int64)
    distances = np.concatenate([found.distances for found in searches.values()])
    points = Points.concatenate([found.points for found in searches.values()])
    return Chosen([len(members)], distances[members], points.take(members), exact)


def _keys(values: Field) -> list[Hashable]:
    """For each point a key that is equal where a filter finds the values equal, or None if it is in no group."""
    codes = values.codes.tolist()
    used = list(set(codes))
    texts = values.values.take(np.array(used, np.int64))
    with reservation.temporary():
        reservation.hold(_PARSED_GROWTH * texts.nbytes)
        keys = texts.parsed()
    if not (all_composed(texts) and {int, float, str}.issuperset(map(type, keys))):
        keys = list(map(_key, keys))
    instants = Instants.of(texts)
    for at in (instants.fractions != NO_INSTANT).nonzero()[0].tolist():
        keys[at] = _Key((int(instants.seconds[at]), int(instants.fractions[at])), keys[at])
    return list(map(dict(zip(used, keys, strict=True)).__getitem__, codes))


def _key(value: Any) -> Hashable:
    if isinstance(value, bool):
        return _Key(value, value)
    return composed(value) if isinstance(value, str) else value if isinstance(value, int | float) else None
