"""Each shard keeps the recall for live queries, and the plan reports all of them."""

import numpy as np
import pytest

from benchmarks.data import query_kinds
from knnd.search.protocol import SearchParams
from knnd.search.quantized.scan import QuantizedScan
from knnd.store.points import Columns
from tests.cluster.hosts import Hosts, sharded
from tests.index.catalogs import new, writing
from tests.waiting import eventually


def test_the_target_holds_and_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(QuantizedScan, "seconds", lambda scan, queries, k: 1.0)
    _, points, _, unlike = query_kinds.means(18_000, 5_000)
    with sharded(tmp_path, Hosts()) as catalog:
        settings = new(dimension=128, metric="cosine", shards=3, algorithm="hnsw", recall=0.9, dtype="float32")
        index = catalog.create(settings, writing(points.astype(np.float32)))
        index.wait_until_built()
        for k in (10, 100):
            found, true = (
                index.view.search(unlike, SearchParams(k, exact=exact), None, Columns()) for exact in (False, True)
            )
            recalls = (found.distances.reshape(-1, k) <= true.distances.reshape(-1, k)[:, -1:]).mean(axis=1)
            assert not found.exact
            assert min(recalls[:500].mean(), recalls.mean()) >= 0.89
            got = pytest.approx(recalls[-1_000:].mean(), abs=0.02)
            # Shards report once a second.
            eventually(lambda got=got: index.describe()["plan"]["measured_recall"] == got, seconds=10)
        assert index.describe()["plan"]["checked_queries"] > 0
