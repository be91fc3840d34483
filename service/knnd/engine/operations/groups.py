"""`group_by`: the nearest groups of points, each with its nearest members.

One search for more than k points mostly settles it. Groups that are still missing are sought among the points of
all other groups, and members that are missing among the points of their own, so no group is too large or too far.
"""

import threading
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from cachetools import LRUCache

from knnd.engine.answers import GROUP
from knnd.engine.operations.selections import Chosen, Queries, Selection
from knnd.errors import InvalidInputError, Place
from knnd.kernels.columns.instants import NO_INSTANT
from knnd.model import limits
from knnd.resources import cancellation
from knnd.store.columns.normalization import Instants, composed
from knnd.store.filters.conditions import AllOf, Filter, HasValue, ItselfOneOf, Not, one_of
from knnd.store.points import Columns, Field, Points
from knnd.store.protocol import Found, View

_GROWTH = 4
_DEPTH_PER_MEMBER = 5  # Where groups are few and large, this fills them without a second search.
_MARGIN, _FADING = 1.25, 0.98
_DEEPEST_START = 2_000

# How many points recent queries had to pass to meet k groups. Starting that deep saves a second search.
_depths: LRUCache[Hashable, float] = LRUCache(1_024)
_depths_lock = threading.Lock()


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
        return min(
            limits.K, max(self.k * (2 if self.size == 1 else _DEPTH_PER_MEMBER * self.size), int(_MARGIN * usual))
        )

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
        self, found: Found, keys: list[tuple[Hashable, Any]], span: range, depth: int | None, most: int | None
    ) -> dict[Hashable, _Group]:
        """The first `most` groups among one query's candidates, of which it had asked for `depth`."""
        groups: dict[Hashable, _Group] = {}
        for position in span:
            key, value = keys[position]
            if (group := groups.get(key)) is not None:
                if len(group.members) < self.size:
                    group.members.append(position)
            elif key is not None and len(groups) != most:
                groups[key] = _Group(value, found, [position])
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
        exact, passed = True, -start
        while len(groups) < self.k:
            cancellation.check()
            passed, start, depth = passed + start + depth, 0, min(limits.K, _GROWTH * depth)
            others = AllOf((HasValue(self.path), Not(self._one_of(list(groups.values())))))
            more, found = self._search(query, depth, others, self.k - len(groups))
            groups |= more
            exact &= found.exact
            if len(found.distances) < depth or not more:
                break
        if len(groups) == self.k:
            passed += next(reversed(groups.values())).members[0] + 1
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
    starts, searches, size = {id(first): 0}, [first], len(first.distances)
    if any(group.found is not first for group in groups):
        starts, searches, size = {}, [], 0
        for group in groups:
            if id(group.found) not in starts:
                starts[id(group.found)], size = size, size + len(group.found.distances)
                searches.append(group.found)
    members = np.array([starts[id(group.found)] + member for group in groups for member in group.members], np.int64)
    if len(searches) == 1:
        return Chosen.among(searches[0], [len(members)], members)._replace(exact=exact)
    distances = np.concatenate([found.distances for found in searches])[members]
    return Chosen([len(members)], distances, Points.concatenate([f.points for f in searches]).take(members), exact)


def _keys(field: Field) -> list[tuple[Hashable, Any]]:
    """For each point a key, equal where a filter finds values equal or None for no group, and its value."""
    codes = field.codes.tolist()
    used = list(set(codes))
    texts = field.values.take(np.array(used, np.int64))
    keys: dict[int, tuple[Hashable, Any]] = {}
    for code, value, instant in zip(used, texts.parsed(), Instants.of(texts).exact(), strict=True):
        if isinstance(value, str):
            keys[code] = composed(value) if instant[1] == NO_INSTANT else instant, value
        else:
            keys[code] = (type(value) is bool, value, None) if isinstance(value, int | float) else None, value
    return [keys[code] for code in codes]
