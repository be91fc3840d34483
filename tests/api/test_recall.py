"""What live queries got, in the plan and in the metrics."""

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import knnd
from benchmarks.data import query_kinds


def gauges(server, name):
    with server.client() as http:
        families = text_string_to_metric_families(http.get("/metrics").text)
    return {
        sample.name: sample.value
        for family in families
        for sample in family.samples
        if sample.labels == {"index": name}
    }


def test_the_plan_and_the_gauges_report_live_queries(server):
    _, points, _, queries = query_kinds.clusters(8_000, 1_000)
    with knnd.Client(server.url) as client:
        client.create("followed", 64, algorithm="hnsw", recall=0.95, dtype="float32")
        assert "knnd_index_recall" not in gauges(server, "followed")
        client.write("followed", points)
        server.wait_until_built("followed")
        assert client.describe("followed")["plan"]["checked_queries"] == 0
        found, true = (
            np.array(client.query_batch("followed", queries, k=10, exact=exact)["distances"]) for exact in (False, True)
        )
        plan, shown = client.describe("followed")["plan"], gauges(server, "followed")
        client.drop("followed")
    assert (recall := (found <= true[:, -1:]).mean()) >= 0.94
    assert plan["measured_recall"] == shown["knnd_index_recall"] == pytest.approx(recall, abs=0.02)
    assert 0 < plan["checked_queries"] == shown["knnd_index_checked_queries"] <= len(queries)
