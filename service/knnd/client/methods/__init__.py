"""The public methods, which `Client`, `AsyncClient` and `knnd.open` share."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from knnd.client.door import Asynchronous, Blocking
from knnd.client.methods.access import AccessMethods
from knnd.client.methods.archives import ArchiveMethods
from knnd.client.methods.indexes import IndexMethods
from knnd.client.methods.points import PointMethods
from knnd.client.methods.searches import SearchMethods
from knnd.client.methods.whole_index import WholeIndexMethods
from knnd.client.types import Page, PairPage
from knnd.model.limits import LIST_PAGE


class BlockingMethods(
    AccessMethods, ArchiveMethods, IndexMethods, PointMethods, SearchMethods, WholeIndexMethods, Blocking
):
    """Every method, returning its result."""

    def pages(self, name: str, **selection: Any) -> Iterator[Page]:
        """Every point that `ids` and `filter` select, a page at a time, in id order."""
        from concurrent.futures import ThreadPoolExecutor

        page = self.list_points(name, limit=LIST_PAGE, **selection)
        with ThreadPoolExecutor(1) as ahead:  # The next page is prepared while the caller works on this one.
            while page["cursor"] is not None:
                following = ahead.submit(self.list_points, name, limit=LIST_PAGE, cursor=page["cursor"], **selection)
                yield page
                page = following.result()
        yield page

    def pair_pages(self, name: str, radius: float, **options: Any) -> Iterator[PairPage]:
        """Every pair of points within `radius`, a page at a time."""
        yield (page := self.pairs(name, radius, **options))
        while page["cursor"] is not None:
            options["cursor"] = page["cursor"]
            yield (page := self.pairs(name, radius, **options))


class AsynchronousMethods(
    AccessMethods, ArchiveMethods, IndexMethods, PointMethods, SearchMethods, WholeIndexMethods, Asynchronous
):
    """Every method, to be awaited."""

    async def pages(self, name: str, **selection: Any) -> AsyncIterator[Page]:
        """Every point that `ids` and `filter` select, a page at a time, in id order."""
        page = await self.list_points(name, limit=LIST_PAGE, **selection)
        yield page
        while page["cursor"] is not None:
            yield (page := await self.list_points(name, limit=LIST_PAGE, cursor=page["cursor"], **selection))

    async def pair_pages(self, name: str, radius: float, **options: Any) -> AsyncIterator[PairPage]:
        """Every pair of points within `radius`, a page at a time."""
        yield (page := await self.pairs(name, radius, **options))
        while page["cursor"] is not None:
            options["cursor"] = page["cursor"]
            yield (page := await self.pairs(name, radius, **options))
