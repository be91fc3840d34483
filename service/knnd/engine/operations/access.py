"""Managing aliases and keys."""

from knnd.engine.answers import Answer
from knnd.engine.keys import ScopedKey
from knnd.engine.plans import Target
from knnd.model.access import AliasTarget, KeyListing, NewKey, SavedKey
from knnd.model.fields import Nothing


def put_alias(target: Target, request: AliasTarget) -> Answer:
    return {"alias": target.id, "index": target.database.aliases.put(target.id, request.index)}


def list_aliases(target: Target, request: Nothing) -> Answer:
    pairs = sorted(target.database.aliases.indexes.copy().items())
    return {"aliases": [{"alias": alias, "index": index} for alias, index in pairs]}


def remove_alias(target: Target, request: Nothing) -> Answer:
    target.database.aliases.remove(target.id)
    return {}


def create_key(target: Target, request: NewKey) -> Answer:
    key, secret = target.database.keys.create(request)
    return _described(key) | {"key": secret}


def restore_key(target: Target, request: SavedKey) -> Answer:
    return _described(target.database.keys.put(target.id, request))


def list_keys(target: Target, request: KeyListing) -> Answer:
    keys = target.database.keys.all()
    return {"keys": [_described(key) | ({"hash": key.hash} if request.hashes else {}) for key in keys]}


def revoke_key(target: Target, request: Nothing) -> Answer:
    target.database.keys.revoke(target.id)
    return {}


def _described(key: ScopedKey) -> Answer:
    return {"id": key.id, "indexes": list(key.indexes), "access": key.access}
