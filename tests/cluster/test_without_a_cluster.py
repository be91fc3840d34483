import re
import sys

from tests.api.answers import ok, refused
from tests.servers import Server


def test_a_plain_server_imports_neither_ray_nor_the_cluster(start_server):
    server = start_server(env={"PYTHONPROFILEIMPORTTIME": "1"})
    refused(server.http.post("/indexes", json={"name": "a", "dimension": 1, "shards": 2}), 422, "--cluster")
    ok(server.http.post("/indexes", json={"name": "a", "dimension": 1}), 201)
    ok(server.http.post("/indexes/a/vectors", json={"vectors": [[1]]}))
    ok(server.http.post("/indexes/a/query", json={"vector": [1]}))
    imported = set(re.findall(r"^import time:.*\| +(\S+)$", server.log, re.MULTILINE))
    assert "knnd.engine.database" in imported
    assert not imported & {"ray", "knnd.store.sharded"}


def test_asking_for_a_cluster_without_ray_names_the_extra(tmp_path):
    without_ray = "import sys; sys.modules['ray'] = None; from knnd.cli import main; main()"
    server = Server(tmp_path, "--cluster", "auto", launcher=(sys.executable, "-c", without_ray)).spawn()
    assert server.process.wait(60) != 0
    assert "knnd[cluster]" in server.log
    assert "Traceback" not in server.log
