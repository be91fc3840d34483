"""LangChain's standard tests, and what knnd adds to them."""

import numpy as np
import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_tests.integration_tests import VectorStoreIntegrationTests

import knnd
from knnd.errors import InvalidInputError, NotFoundError
from knnd.langchain import KnndVectorStore

EMBEDDING = DeterministicFakeEmbedding(size=6)
TEXTS = [f"text {number}" for number in range(40)]
METADATA = [{"page": number % 4} for number in range(40)]


class TestInProcess(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self):
        with knnd.open() as db:
            yield KnndVectorStore(self.get_embeddings(), db)


class TestOverHttp(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, client, new_name):
        return KnndVectorStore(self.get_embeddings(), client, new_name())


@pytest.fixture
def stores():
    return [kind.from_texts(TEXTS, EMBEDDING, METADATA, ids=TEXTS) for kind in (KnndVectorStore, InMemoryVectorStore)]


def test_scores_and_filters_equal_langchains_own(stores):
    ours, theirs = stores
    found = ours.similarity_search_with_relevance_scores("query", 3, filter={"page": {"$gte": 2}})
    expected = theirs.similarity_search_with_score("query", 3, filter=lambda each: each.metadata["page"] >= 2)
    assert [document for document, _ in found] == [document for document, _ in expected]
    assert np.allclose([score for _, score in found], [score for _, score in expected], atol=1e-6)
    retriever = ours.as_retriever(search_type="similarity_score_threshold", search_kwargs={"score_threshold": 0.99})
    assert [document.id for document in retriever.invoke("text 7")] == ["text 7"]


@pytest.mark.parametrize("lambda_mult", [0, 0.3, 1])
async def test_maximal_marginal_relevance_equals_langchains_own(stores, lambda_mult):
    found, expected = [await each.amax_marginal_relevance_search("query", 5, 15, lambda_mult) for each in stores]
    assert found == expected


def test_a_document_is_replaced_or_deleted_by_its_metadata(stores):
    store = stores[0]
    store.add_documents([Document("new", metadata={"page": 0})], replace={"page": 0})
    store.delete(filter={"page": {"$in": [1, 2]}})
    assert sorted(each.page_content for each in store.similarity_search("new", 50)) == sorted(["new", *TEXTS[3::4]])


def test_langchains_indexing_keeps_a_store_in_step():
    store, records = KnndVectorStore(EMBEDDING), InMemoryRecordManager("test")
    for texts in (["a", "b"], ["b", "c"]):
        index([Document(text) for text in texts], records, store, cleanup="full", key_encoder="sha256")
    assert sorted(each.page_content for each in store.similarity_search("a")) == ["b", "c"]


def test_nothing_is_lost_to_a_clash_or_a_missing_selector(stores):
    with pytest.raises(InvalidInputError, match="text_key"):
        stores[0].add_texts(["a"], [{"page_content": "b"}])
    with pytest.raises(InvalidInputError):
        stores[0].delete()
    assert len(stores[0].get_by_ids(TEXTS)) == 40


def test_a_wrong_address_is_no_empty_store(server):
    with knnd.Client(f"{server.url}/elsewhere") as client:
        store = KnndVectorStore(EMBEDDING, client)
        for call in (
            lambda: store.similarity_search("a"),
            lambda: store.get_by_ids(["a"]),
            lambda: store.delete(["a"]),
        ):
            with pytest.raises(NotFoundError):
                call()


def test_a_threshold_is_never_ignored(stores):
    with pytest.raises(InvalidInputError, match="score_threshold"):
        stores[0].as_retriever(search_kwargs={"score_threshold": 0.99}).invoke("text 7")
