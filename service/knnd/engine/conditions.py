"""The conditions of a write, tested against what is stored while the commit lock is held."""

import operator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from knnd.errors import ConflictError, InvalidInputError, Place
from knnd.model.arrays import Mask
from knnd.store.columns.extraction import values_at
from knnd.store.columns.normalization import Instants, composed
from knnd.store.filters.conditions import Filter
from knnd.store.points import Columns, Ids
from knnd.store.protocol import View
from knnd.store.texts import Texts

_NAMED_IDS = 10
_NUMBERS = {int, float}


@dataclass(frozen=True)
class Conditions:
    """What each point of a write must meet. Unless `skip`, one that does not refuses the whole write."""

    only: Literal["new", "existing"] | None = None
    where: Filter | None = None  # For points that exist.
    newer: str | None = None  # The path of a field that must grow.
    skip: bool = False

    def met(self, view: View, ids: Ids, metadata: Texts) -> Mask:
        """Which of these points may be written."""
        known, old = view.get(ids, Columns(metadata=self.newer is not None))
        tests: dict[str, Mask] = {}
        if self.only:
            tests["exist already" if self.only == "new" else "do not exist"] = ~known if self.only == "new" else known
        if self.where is not None and known.any():
            self.where.check(view.state.settings, view.state.id_kind)  # The index may have changed since planning.
            tests["do not match `if`"] = ~known | view.get(ids, Columns(), self.where)[0]
        if self.newer:
            tests[f"have no newer {self.newer[:100]!r}"] = _are_newer(self.newer, known, old.metadata, metadata)
        met = np.ones(len(ids), np.bool_)
        for problem, passed in tests.items():
            if not (self.skip or passed.all()):
                raise _refusal(ids.take(np.flatnonzero(~passed)), problem)
            met &= passed
        return met


def _refusal(ids: Ids, problem: str) -> ConflictError:
    named = ", ".join(map(repr, ids.take(np.arange(min(len(ids), _NAMED_IDS))).tolist()))
    more = f" and {len(ids) - _NAMED_IDS:,} more" if len(ids) > _NAMED_IDS else ""
    return ConflictError(f"these ids {problem}: {named}{more}. Nothing was stored", "condition_failed")


def _are_newer(path: str, known: Mask, old: Texts, new: Texts) -> Mask:
    given = values_at(new, path)
    values = given.parsed(b"null")
    if not (kinds := set(map(type, values))) <= {*_NUMBERS, str}:
        row = next(row for row, value in enumerate(values) if type(value) not in (*_NUMBERS, str))
        problem = f" needs a number or a string in {path[:100]!r}, for if_newer"
        raise InvalidInputError((Place("metadata", row), problem), "invalid_metadata")
    newer, rows = np.ones(len(known), np.bool_), known.nonzero()[0]
    if len(rows):
        stored = values_at(old, path)
        ours, theirs = values if len(rows) == len(values) else [values[row] for row in rows], stored.parsed(b"null")
        if kinds <= _NUMBERS >= set(map(type, theirs)):
            newer[rows] = list(map(operator.gt, ours, theirs))
        else:
            newer[rows] = list(map(_is_newer, ours, theirs, _instants(given.take(rows)), _instants(stored)))
    return newer


def _instants(values: Texts) -> list[Any]:
    """Each value as an instant, or None if it is none."""
    instants = Instants.of(values)
    return [None if odd else exact for odd, exact in zip(np.isnan(instants.rounded()), instants.exact(), strict=True)]


def _is_newer(new: Any, old: Any, new_instant: Any, old_instant: Any) -> bool:
    """Compare as `$gt` does: numbers with numbers, instants with instants, and other strings by code point."""
    if type(new) is type(old) is str:
        both_are_instants = new_instant is not None and old_instant is not None
        return bool(new_instant > old_instant if both_are_instants else composed(new) > composed(old))
    return old is None or ({type(new), type(old)} <= _NUMBERS and new > old)
