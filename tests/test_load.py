import subprocess
import sys
from pathlib import Path

from load_tests.__main__ import SCENARIOS


def run_load_test(server, report):
    command = [
        sys.executable,
        "-m",
        "load_tests",
        "--url",
        server,
        "--users",
        "8",
        "--seconds",
        "3",
        "--report",
        report,
    ]
    return subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False)


def test_a_short_load_test_passes_and_cleans_up(server, tmp_path):
    run = run_load_test(server.url, tmp_path / "report.html")
    assert run.returncode == 0, run.stderr
    report = (tmp_path / "report.html").read_text()
    assert all(f"{scenario}: " in report for scenario in SCENARIOS)
    assert not [index for index in server.http.get("/indexes").json()["indexes"] if index["name"].startswith("load-")]


def test_a_load_test_that_cannot_set_up_fails(server, tmp_path):
    assert run_load_test(f"{server.url}/elsewhere", tmp_path / "report.html").returncode != 0
