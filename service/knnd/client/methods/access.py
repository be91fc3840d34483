"""Methods on aliases and keys. Over HTTP they need the server's own key."""

from collections.abc import Sequence
from typing import Literal, Unpack, cast

from knnd.client import operations
from knnd.client.calls import Call, id_text
from knnd.client.door import Door, method
from knnd.client.types import Alias, CreatedKey, Key, KeyListingOptions


class AccessMethods(Door):
    """Managing aliases and scoped keys."""

    @method
    async def set_alias(self, alias: str, index: str) -> Alias:
        """Make `alias` stand for `index` in every call. Switching it is atomic."""
        return cast("Alias", await self.call(Call(operations.PUT_ALIAS, fields={"index": index}, id=id_text(alias))))

    @method
    async def aliases(self) -> list[Alias]:
        """Every alias, with its index."""
        return cast("list[Alias]", (await self.call(Call(operations.LIST_ALIASES)))["aliases"])

    @method
    async def remove_alias(self, alias: str) -> None:
        """Remove an alias. Its index stays."""
        await self.call(Call(operations.REMOVE_ALIAS, id=id_text(alias)))

    @method
    async def create_key(self, indexes: Sequence[str], access: Literal["read", "write", "metrics"]) -> CreatedKey:
        """Make a key for the indexes whose names fit these patterns. Its secret is shown only in this result."""
        fields = {"indexes": indexes, "access": access}
        return cast("CreatedKey", await self.call(Call(operations.CREATE_KEY, fields=fields)))

    @method
    async def keys(self, **options: Unpack[KeyListingOptions]) -> list[Key]:
        """What each scoped key may do."""
        return cast("list[Key]", (await self.call(Call(operations.LIST_KEYS, fields=options)))["keys"])

    @method
    async def revoke_key(self, id: str) -> None:
        """End a key at once."""
        await self.call(Call(operations.REVOKE_KEY, id=id_text(id)))
