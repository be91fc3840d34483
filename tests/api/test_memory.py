from tests.api.answers import ok
from tests.api.memory_stress import MIB, Stress
from tests.servers import peak_rss


def test_large_points_can_move_for_ever_and_leave_nothing_behind(start_server):
    server = start_server("--memory-limit", "32MiB")
    http = server.http
    ok(http.post("/indexes", json={"name": "a", "dimension": 2}), 201)
    ok(http.post("/indexes/a/vectors", json={"vectors": [[n, 0] for n in range(25_000)]}))
    ids, metadata = list(range(50)), [{"text": "x" * 60_000}] * 50
    for turn in range(12):
        ok(http.post("/indexes/a/vectors", json={"ids": ids, "vectors": [[turn, 1]] * 50, "metadata": metadata}))
    ok(http.post("/indexes/a/vectors/delete", json={"ids": ids}))
    server.wait_until_built("a")
    assert ok(http.get("/indexes/a"))["memory_bytes"] < 3 * MIB


def test_a_mix_of_everything_stays_within_the_bound_and_leaves_no_refusal(start_server):
    limit = 128 * MIB
    server = start_server("--memory-limit", limit)
    stress = Stress(server, limit)
    stress.run(seconds=8)
    assert peak_rss(server.process) < 2 * limit + 400 * MIB
    assert {status for _, status in stress.statuses} <= {200, 201, 204, 404, 409, 413, 503, 507, "reset"}
    for name in ("growing", "restored", "imported0", "imported1"):
        server.http.delete(f"/indexes/{name}")
    ok(server.http.post("/indexes/moved/vectors", json={"vectors": [[0, 0]] * 1_000}))
    server.wait_until(lambda: server.http.put("/indexes/restored/snapshot", content=stress.backup).status_code != 503)
    assert ok(server.http.get("/indexes/restored"))["count"] == stress.tagged_count
