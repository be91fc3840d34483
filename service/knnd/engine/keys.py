"""Keys that reach only some indexes. The database keeps their hashes, and a server checks requests against them."""

import fnmatch
import hashlib
import re
import secrets
import threading
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

from knnd.engine.registry import CatalogChange
from knnd.errors import ConflictError, InvalidInputError, NotFoundError
from knnd.model import limits
from knnd.model.access import KeyAccess, NewKey, SavedKey
from knnd.storage.journal import Catalog

_ID = re.compile(r"[0-9a-f]{16}")


def key_hash(key: bytes) -> str:
    """The form in which a key is stored and compared. Keys are random and long, so a fast hash is enough."""
    return hashlib.sha256(key).hexdigest()


@dataclass(eq=False)
class ScopedKey:
    """What one key may do, and to which indexes."""

    id: str
    hash: str
    indexes: list[str]
    access: KeyAccess
    is_revoked: bool = False

    def covers(self, index: str) -> bool:
        return self._pattern.match(index) is not None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(fnmatch.translate, self.indexes)))


class Keys:
    """A database's scoped keys. Lookups take no lock, and a change is durable when its call returns."""

    def __init__(self, catalog: Catalog, change: CatalogChange) -> None:
        self._catalog, self._change, self._lock = catalog, change, threading.Lock()
        self._by_id: dict[str, ScopedKey] = {}
        self._by_hash: dict[str, ScopedKey] = {}
        self.adopt(catalog.entries("keys"))

    def adopt(self, entries: Mapping[str, Mapping[str, Any]]) -> None:
        """Take over the keys as the catalog has them. Any that has gone or changed counts as revoked."""
        stored = {id: ScopedKey(id, **fields) for id, fields in entries.items()}
        for id, key in list(self._by_id.items()):
            if id not in stored or astuple(stored[id]) != astuple(key):
                self._forget(id)
        for id in stored.keys() - self._by_id.keys():
            self._by_id[id] = self._by_hash[stored[id].hash] = stored[id]

    def find(self, hash: str) -> ScopedKey | None:
        return self._by_hash.get(hash)

    def all(self) -> list[ScopedKey]:
        return [key for _, key in sorted(self._by_id.copy().items())]

    def create(self, new: NewKey) -> tuple[ScopedKey, str]:
        """Make a key, and return it with its secret."""
        secret = f"knnd_{secrets.token_urlsafe(32)}"
        saved = SavedKey(indexes=new.indexes, access=new.access, hash=key_hash(secret.encode()))
        return self.put(secrets.token_hex(8), saved), secret

    def put(self, id: str, saved: SavedKey) -> ScopedKey:
        """Store a key under that id, in place of any other."""
        if not _ID.fullmatch(id):
            raise InvalidInputError("a key's id is 16 hexadecimal digits", "invalid_id")
        key = ScopedKey(id, saved.hash, saved.indexes, saved.access)

        def attempt() -> None:
            if id not in self._by_id and len(self._by_id) >= limits.KEYS:
                raise InvalidInputError(
                    f"there are {limits.KEYS:,} keys, which is the limit; revoke one", "too_many_keys"
                )
            if (twin := self.find(key.hash)) and twin.id != id:
                raise ConflictError(f"this key is stored already, with the id {twin.id}", "key_exists")
            self._catalog.put_entry("keys", id, saved.model_dump())
            self._forget(id)
            self._by_id[id] = self._by_hash[key.hash] = key

        with self._lock:
            self._change(attempt)
        return key

    def revoke(self, id: str) -> None:
        def attempt() -> None:
            if id not in self._by_id:
                raise NotFoundError("there is no key with that id", "key_not_found")
            self._catalog.remove_entry("keys", id)
            self._forget(id)

        with self._lock:
            self._change(attempt)

    def _forget(self, id: str) -> None:
        if old := self._by_id.pop(id, None):
            old.is_revoked = True
            del self._by_hash[old.hash]
