"""Two servers on one PostgreSQL, each with shards of its own on a real cluster."""

from tests.api.answers import ok
from tests.cluster.sandbox import shard_processes
from tests.postgres.fixtures import postgres  # noqa: F401
from tests.servers import Server
from tests.waiting import eventually


def test_both_servers_have_every_write_after_their_shards_are_killed_and_moved(postgres, tmp_path):  # noqa: F811
    def write(server, first):
        values = list(range(first, first + 20))
        ok(server.http.post("/indexes/shared/vectors", json={"ids": values, "vectors": [[x] for x in values]}))

    def ids_on(server):
        response = server.http.post("/indexes/shared/query", json={"vector": [0], "k": 1000})
        return response.status_code != 503 and [each["id"] for each in ok(response)["neighbors"]]

    options = "--cluster", "auto", "--database", postgres.url(postgres.new_database())
    earlier = set(shard_processes())
    with Server(tmp_path / "a", *options) as first, Server(tmp_path / "b", *options) as second:
        ok(first.http.post("/indexes", json={"name": "shared", "dimension": 1, "shards": 2}), 201)
        write(first, 0)
        write(second, 20)
        assert ids_on(first) == ids_on(second) == list(range(40))
        shards = set(shard_processes()) - earlier
        assert shards
        for process in shards:
            process.kill()
        assert eventually(lambda: ids_on(first)) == list(range(40))
        write(first, 40)
        assert eventually(lambda: ids_on(second)) == list(range(60))
        ok(second.http.patch("/indexes/shared", json={"shards": 1}))
        write(first, 60)
        assert ids_on(first) == ids_on(second) == list(range(80))
