"""Load from wrk, which takes little of the cores that it shares with a server. For Redis there is `closed_loop`."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

CONNECTIONS = 16


class Load(NamedTuple):
    rate: float
    p99_ms: float


def post_in_turn(
    port: int, path: str, bodies: list[bytes], seconds: int, connections: int = CONNECTIONS, key: str = ""
) -> Load:
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"\n".join(bodies))
        file.flush()
        options = f"--threads 1 --connections {connections} --duration {seconds}s --timeout 60s".split()
        options += ["--header", f"Authorization: Bearer {key}"] if key else []
        script = Path(__file__).with_suffix(".lua")
        command = ["wrk", *options, "--script", script, f"http://127.0.0.1:{port}{path}", "--", file.name]
        totals = json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1])
    if totals.pop("errors"):
        raise AssertionError(f"{path}: requests failed under load")
    return Load(**totals)
