"""A client that openapi-typescript generates from the schema compiles and runs."""

import json
import shutil
import subprocess

from tests.api.test_outside_clients import PROGRAMS, installed


def test_a_generated_client_compiles_without_casts_and_runs(server, new_name, tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    shutil.copytree(PROGRAMS / "typescript", tmp_path, dirs_exist_ok=True)
    (tmp_path / "openapi.json").write_bytes(server.http.get("/openapi.json").content)
    run(installed("npm"), "install", "--prefer-offline", "--no-audit", "--no-fund", "--ignore-scripts")
    run("node_modules/.bin/openapi-typescript", "openapi.json", "--output", "schema.ts")
    run("node_modules/.bin/tsc", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "nodenext", "main.ts")
    program = f"import('./main.js').then(m => m.main('{server.url}', '{new_name()}')).then(JSON.stringify)"
    printed = run(installed("node"), "--eval", f"{program}.then(console.log)")
    assert json.loads(printed) == [2, 2, [5, 4], "a", "b", [5, 4], "blue", 3, [0, 2, 1, 1], "unknown_id"]
