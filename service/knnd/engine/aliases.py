"""Other names for indexes, which can be switched in one step."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from knnd.engine.registry import CatalogChange, Registry, not_found
from knnd.errors import ConflictError, InvalidInputError, NotFoundError
from knnd.model import limits
from knnd.model.settings import parse_new_index
from knnd.storage.journal import Catalog


class Aliases:
    """A database's aliases. Lookups take no lock, and a change is durable when its call returns.

    Aliases and indexes share one set of names, so a change claims both of its names in the registry.
    """

    def __init__(
        self,
        catalog: Catalog,
        registry: Registry,
        change: CatalogChange,
        prepare: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`prepare` is called with the name of an index just before an alias starts to stand for it."""
        self._change, self._prepare = change, prepare
        self._catalog, self._registry, self._lock = catalog, registry, threading.Lock()
        self.indexes: dict[str, str] = {alias: each["index"] for alias, each in catalog.entries("aliases").items()}

    def resolved(self, name: str) -> str:
        """The name of the index that `name` stands for."""
        return self.indexes.get(name, name)

    def put(self, alias: str, index: str) -> str:
        """Point `alias` at an index, which may itself be named by an alias. Returns the index's own name."""
        parse_new_index({"name": alias, "dimension": 1})
        index = self.resolved(index)

        def attempt() -> None:
            if alias in self._registry.entries:
                raise ConflictError(f"{alias} is the name of an index, so it cannot be an alias", "index_exists")
            if index not in self._registry.entries:
                raise not_found(index)
            if alias not in self.indexes and len(self.indexes) >= limits.ALIASES:
                problem = f"there are {limits.ALIASES:,} aliases, which is the limit; remove one"
                raise InvalidInputError(problem, "too_many_aliases")
            self._catalog.put_entry("aliases", alias, {"index": index})
            self._prepare(index)
            self.indexes[alias] = index

        with self._registry.claimed(alias, index), self._lock:
            self._change(attempt)
        return index

    def remove(self, alias: str) -> None:
        def attempt() -> None:
            if alias not in self.indexes:
                raise NotFoundError(f"there is no alias named {alias[:80]}", "alias_not_found")
            self._catalog.remove_entry("aliases", alias)
            del self.indexes[alias]

        with self._registry.claimed(alias):
            self._change(attempt)

    def adopt(self, entries: Mapping[str, Mapping[str, Any]]) -> None:
        """Take over the aliases as other servers have left them."""
        indexes = {alias: each["index"] for alias, each in entries.items()}
        for index in {index for _, index in indexes.items() - self.indexes.items()}:
            self._prepare(index)
        self.indexes = indexes

    def check_name_is_free(self, name: str) -> None:
        if name in self.indexes:
            raise ConflictError(f"{name} is an alias, so no index can have that name", "index_exists")

    def check_has_none(self, index: str) -> None:
        """Refuse to end an index that callers still reach by an alias."""
        if index in (indexes := self.indexes.copy()).values():
            alias = min(alias for alias, name in indexes.items() if name == index)
            raise ConflictError(f"the alias {alias} stands for {index}; switch or remove it first", "has_alias")
