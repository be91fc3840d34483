"""Put a server under load, check every answer, and write an HTML report. Any error fails the run."""

import argparse
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

SCENARIOS = ("Geocoding", "Embeddings", "Classification", "Mixed")
FOLDER = Path(__file__).parent


def main() -> int:
    parser = argparse.ArgumentParser("python -m load_tests", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=SCENARIOS, type=str.capitalize)
    parser.add_argument("--users", type=int, default=16)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument(
        "--url", help="a running server, whose key is KNND_API_KEY; by default a temporary one on loopback"
    )
    parser.add_argument("--report", type=Path, default=FOLDER / "reports" / "report.html")
    arguments = parser.parse_args()
    if min(arguments.users, arguments.seconds) < 1:
        parser.error("--users and --seconds must be at least 1")
    arguments.report.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        options = {
            "--locustfile": FOLDER / "locustfile.py",
            "--host": arguments.url or own_server_url(stack),
            "--users": arguments.users,
            "--spawn-rate": min(arguments.users, 100),
            "--run-time": arguments.seconds,
            "--stop-timeout": 30,
            "--html": arguments.report.absolute(),
        }
        flags = [f"{flag}={value}" for flag, value in options.items()]
        command = [sys.executable, "-m", "locust", "--headless", "--only-summary", *flags, *arguments.only]
        return subprocess.run(command, cwd=FOLDER.parent, check=False).returncode


def own_server_url(stack: ExitStack) -> str:
    from tests.servers import temporary_server  # Not in the container image, which is always given a URL.

    return stack.enter_context(temporary_server()).url


if __name__ == "__main__":
    sys.exit(main())
