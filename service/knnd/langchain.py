"""knnd as a LangChain vector store. Needs the `langchain` extra."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore

import knnd
from knnd.client.methods import BlockingMethods
from knnd.errors import ConflictError, InvalidInputError, NotFoundError, Place

Filter = Mapping[str, Any]


class KnndVectorStore(VectorStore):
    """Documents in one index of a `knnd.Client` or of `knnd.open`; by default in memory.

    A document is a point whose metadata also holds its text, in the field `text_key`. The first write creates the index
    if it is missing, with `settings`. The asynchronous methods are LangChain's, which run these on a thread.
    """

    def __init__(
        self,
        embedding: Embeddings,
        client: BlockingMethods | None = None,
        name: str = "langchain",
        *,
        text_key: str = "page_content",
        **settings: Any,
    ) -> None:
        self.client, self.name = client or knnd.open(), name
        self._embedding, self._text_key, self._settings = embedding, text_key, {"metric": "cosine", **settings}

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **options: Any,
    ) -> Self:
        """A store that holds these texts. `options` are those of the class."""
        store = cls(embedding, **options)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    @property
    def embeddings(self) -> Embeddings:
        return self._embedding

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: Sequence[str | None] | None = None,
        batch_size: int | None = None,
        **options: Any,
    ) -> list[str]:
        """Add documents, or replace those of known ids. `options` are those of a write, such as `replace` and `ttl`.

        LangChain's indexing passes a `batch_size`, which the client has no need of.
        """
        texts = list(texts)
        for name, column in (("metadatas", metadatas), ("ids", ids)):
            if column is not None and len(column) != len(texts):
                raise InvalidInputError((Place(name), f" has {len(column)} entries, but there are {len(texts)} texts"))
        metadata = [*map(self._with_text, range(len(texts)), texts, metadatas or [{}] * len(texts))]
        names = [id or str(uuid.uuid4()) for id in ids or [None] * len(texts)]
        if not texts and not options:
            return []
        vectors = self._embedding.embed_documents(texts) if texts else []
        with _if_it_exists():
            return self._write(vectors, names, metadata, options)
        if not texts:
            return []
        with suppress(ConflictError):  # Another writer came first.
            self.client.create(self.name, len(vectors[0]), **self._settings)
        return self._write(vectors, names, metadata, options)

    def delete(self, ids: list[str] | None = None, *, filter: Filter | None = None, **options: Any) -> bool:
        """Delete the documents that have one of `ids` and match `filter`. One of the two is needed."""
        with _if_it_exists():
            self.client.delete(self.name, ids, filter=filter, **options)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        found: dict[str, Document] = {}
        with _if_it_exists():
            for page in self.client.pages(self.name, ids=list(ids), include=["metadata"]):
                found |= {id: self._document(id, each) for id, each in zip(page["ids"], page["metadata"], strict=True)}
        return [found[id] for id in dict.fromkeys(ids) if id in found]

    def similarity_search(self, query: str, k: int = 4, **options: Any) -> list[Document]:
        """The nearest documents. `options` are those of a query, such as `filter` and `group_by`."""
        return self.similarity_search_by_vector(self._embedding.embed_query(query), k, **options)

    def similarity_search_by_vector(self, embedding: list[float], k: int = 4, **options: Any) -> list[Document]:
        return [document for document, _ in self.similarity_search_with_score_by_vector(embedding, k, **options)]

    def similarity_search_with_score(self, query: str, k: int = 4, **options: Any) -> list[tuple[Document, float]]:
        """The nearest documents with their distances, where lower is nearer."""
        return self.similarity_search_with_score_by_vector(self._embedding.embed_query(query), k, **options)

    def similarity_search_with_score_by_vector(
        self, embedding: list[float], k: int = 4, **options: Any
    ) -> list[tuple[Document, float]]:
        with _if_it_exists():
            neighbors = self.client.query(self.name, embedding, k=k, include=["metadata"], **options)["neighbors"]
            return [(self._document(each["id"], each["metadata"]), each["distance"]) for each in neighbors]
        return []

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        vector = self._embedding.embed_query(query)
        return self.max_marginal_relevance_search_by_vector(vector, k, fetch_k, lambda_mult, **options)

    def max_marginal_relevance_search_by_vector(
        self, embedding: list[float], k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        options |= {"diversity": 1 - lambda_mult, "candidates": max(k, fetch_k)}
        return self.similarity_search_by_vector(embedding, k, **options)

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        """From a distance to a relevance: the similarity under cosine, the product under dot, else 1 / (1 + d)."""
        metric = self._settings["metric"]
        with _if_it_exists():
            metric = self.client.describe(self.name)["metric"]
        if metric in ("cosine", "dot"):
            return lambda distance: (metric == "cosine") - distance
        return lambda distance: 1 / (1 + distance)

    def _write(self, vectors: Any, ids: list[str], metadata: list[dict[str, Any]], options: Any) -> list[str]:
        return list(self.client.write(self.name, vectors, ids=ids, metadata=metadata, **options)["ids"])

    def _with_text(self, row: int, text: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
        if self._text_key in metadata:
            problem = f" has the field {self._text_key!r}, which holds the text; give the store another text_key"
            raise InvalidInputError((Place("metadatas", row), problem))
        return {**metadata, self._text_key: text}

    def _document(self, id: int | str, metadata: dict[str, Any]) -> Document:
        return Document(metadata.pop(self._text_key, ""), id=str(id), metadata=metadata)


@contextmanager
def _if_it_exists() -> Iterator[None]:
    """To LangChain, a store whose index has not been made yet is an empty one. A wrong URL is still an error."""
    try:
        yield
    except NotFoundError as error:
        if error.code != "index_not_found":
            raise
