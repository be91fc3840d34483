"""The schema is true: its examples work, and what the server answers to generated requests fits it."""

import subprocess
import sys

import pytest

from tests.api.answers import ok

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"

# Most generated requests go to an index that exists and stays, or they would all be 404s.
SCHEMATHESIS = """
[parameters]
"path.name" = "demo"

[[operations]]
include-operation-id = "drop_index"
parameters = { "path.name" = "embeddings" }
"""


@pytest.fixture
def demo(start_server):
    server = start_server(env={"KNND_API_KEY": "secret"})
    ok(server.http.post("/indexes", json={"name": "demo", "dimension": 2}), 201)
    points = {
        "vectors": [[2, 3], [5, 4], [9, 6], [4, 7], [8, 1], [7, 2]],
        "ids": list("abcdef"),
        "labels": ["red", "blue"] * 3,
        "metadata": [{"year": 2020 + i, "price": 1.5 * i} for i in range(6)],
    }
    ok(server.http.post("/indexes/demo/vectors", json=points))
    return server


def test_every_json_body_has_examples_that_work(demo, subtests):
    schema = ok(demo.http.get("/openapi.json"))
    snapshot = demo.http.get("/indexes/demo/snapshot").content
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            if body is None:
                continue
            id = "0" * 16 if path.startswith("/keys") else "a"
            with subtests.test(operation["operationId"]):
                if path == "/indexes":
                    ok(demo.http.delete("/indexes/demo"), 204)
                for example in schema["components"]["schemas"][body["schema"]["$ref"].split("/")[-1]]["examples"]:
                    response = demo.http.request(method, path.format(name="demo", id=id, alias="live"), json=example)
                    assert response.is_success, response.text
            if path.endswith(("/indexes", "{name}", "vectors", "delete", "evaluate")):
                ok(demo.http.put("/indexes/demo/snapshot?replace=true", content=snapshot), 201)


@pytest.mark.parametrize("route", ["query", "classify", "regress"])
def test_batches_may_answer_with_a_frame(http, route):
    answers = ok(http.get("/openapi.json"))["paths"][f"/indexes/{{name}}/{route}/batch"]["post"]["responses"]
    assert answers["200"]["content"].keys() == {"application/json", "application/vnd.knnd.frame"}


def test_schemathesis_finds_no_500_and_nothing_outside_the_schema(demo, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{demo.url}/openapi.json", "--checks", CHECKS]
    options = ["--seed", "1", "--max-examples", "10", "--phases", "examples,fuzzing", "--request-timeout", "120"]
    options += ["--header", "Authorization: Bearer secret"]
    run = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "Traceback" not in demo.log
