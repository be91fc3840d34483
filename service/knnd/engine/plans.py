"""Requests that are ready to run. Planning checks and estimates, and has no effect; `run` does the work.

So a server can choose where a plan runs, and can let several single queries share one search.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from knnd.engine.answers import Answer
from knnd.engine.database import Database
from knnd.engine.idempotency import Attempt
from knnd.engine.index import Index
from knnd.engine.keys import ScopedKey
from knnd.engine.registry import not_found, replaced
from knnd.errors import InvalidInputError, NotFoundError, Place


@dataclass(slots=True)
class Target:
    """What a request is addressed to, and the limits that its door puts on it."""

    database: Database
    asked: str = ""  # The name of an index, or an alias.
    id: str = ""  # Of a point, as text; or of a key, or an alias that is itself the subject.
    result_limit: int = sys.maxsize  # Neighbours or values in one answer.
    key: ScopedKey | None = None  # None reaches every index.
    file: Path = Path()  # Of an upload.
    attempt: Attempt | None = None  # Of a write with an idempotency key.
    _name: str | None = None
    _covered: str | None = None  # The last name that the key was found to reach.
    _index: Index | None = None

    @property
    def name(self) -> str:
        """The index's own name. It is settled at its first use, so a request that waited follows its alias."""
        if self._name is None:
            self._name = self.resolved()
        return self._name

    @property
    def index(self) -> Index:
        """The index. It is looked up once, so a request never meets two."""
        if self._index is None:
            try:
                self._index = self.database.get(self.name)
            except NotFoundError:  # Its alias may have been switched just before it was dropped.
                self._name = None
                self._index = self.database.get(self.name)
        return self._index

    def resolved(self) -> str:
        """The name that is meant just now. An index that the key does not reach is one that does not exist."""
        name = self.database.aliases.resolved(self.asked)
        if self.key and name is not self._covered:
            if not self.key.covers(name):
                raise not_found(self.asked)
            self._covered = name
        return name

    def reaches(self, name: str) -> bool:
        return self.key is None or self.key.covers(name)

    def entries(self, limit: int | None, default: int) -> int:
        """How many entries an answer may have, given the request's `limit`."""
        if limit is not None and limit > self.result_limit:
            raise InvalidInputError((Place("limit"), f" is more than an answer may hold: {self.result_limit:,}"))
        return limit or min(default, self.result_limit)

    def check_in_service(self) -> None:
        """Stop a long read whose index was dropped or replaced. One by an alias finishes, so a switch fails none."""
        if self._index and self._index.is_retired and self.name == self.asked:
            self.database.get(self.name)  # Raises if it was dropped.
            raise replaced(self.name)


class Plan(ABC):
    """One request, or several that were joined."""

    __slots__ = ()

    def cost(self) -> float:
        """Roughly the seconds that `run` takes. Infinite if it may wait, or the time cannot be told."""
        return math.inf

    def batch_key(self) -> Hashable | None:
        """Plans with equal keys can be `joined`. None if this one cannot."""
        return None

    def joined(self, earlier: Sequence[Self]) -> Self:
        """One plan for the requests of `earlier` and then this one's."""
        raise NotImplementedError

    @abstractmethod
    def run(self) -> list[Answer]:
        """Carry the plan out. There is an answer for each of its requests."""

    def run_within(self, seconds: float) -> list[Answer] | None:
        """The answers if they can be had in about that time, or else None."""
        return self.run() if self.cost() <= seconds else None


@dataclass(slots=True)
class Step(Plan):
    """A plan that is just one function."""

    work: Callable[[], Answer]
    seconds: float = math.inf

    def cost(self) -> float:
        return self.seconds

    def run(self) -> list[Answer]:
        return [self.work()]
