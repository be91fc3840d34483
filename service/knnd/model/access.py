"""Aliases, and keys that reach only some indexes."""

from typing import Annotated, Literal

from pydantic import Field

from knnd.model import limits
from knnd.model.fields import Request, Result, examples
from knnd.model.settings import NAME_PATTERN

KeyAccess = Literal["read", "write", "metrics"]
Pattern = Annotated[str, Field(pattern=r"^[A-Za-z0-9._*-]{1,64}$")]


class AliasTarget(Request):
    """Point an alias at an index."""

    model_config = examples({"index": "demo"})

    index: str = Field(pattern=NAME_PATTERN, description="The index that the alias stands for.")


class Alias(Result):
    """Another name for an index."""

    alias: str
    index: str


class Aliases(Result):
    """Every alias."""

    aliases: list[Alias]


class NewKey(Request):
    """Make a key for some indexes."""

    model_config = examples({"indexes": ["acme-*"], "access": "read"})

    indexes: list[Pattern] = Field(
        min_length=1, max_length=limits.KEY_PATTERNS, description="Names, in which * stands for any text."
    )
    access: KeyAccess = Field(description="`write` includes `read`. `metrics` allows /metrics and nothing else.")


class SavedKey(NewKey):
    """Put back a key from a backup."""

    model_config = examples({"indexes": ["acme-*"], "access": "read", "hash": "0" * 64})

    hash: str = Field(pattern=r"^[0-9a-f]{64}$", description="The SHA-256 of the key.")


class KeyListing(Request):
    """List keys."""

    hashes: bool = Field(False, description="Add each key's hash, for a backup.")


class Key(Result):
    """What a key may do. The key itself is shown only when it is made."""

    id: str
    indexes: list[str]
    access: KeyAccess
    hash: str | None = None


class CreatedKey(Result):
    """A new key. Only its hash is stored."""

    id: str
    key: str
    indexes: list[str]
    access: KeyAccess


class Keys(Result):
    """Every key but the server's own."""

    keys: list[Key]
