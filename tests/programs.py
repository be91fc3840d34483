"""Running Python in a process of its own, from the repository's root."""

import os
import subprocess
import sys

from tests.servers import SOURCE


def python(*arguments, **variables):
    """What it printed. It must succeed."""
    environment = os.environ | {"PYTHONPATH": str(SOURCE)} | variables
    run = subprocess.run(
        [sys.executable, *arguments], cwd=SOURCE.parent, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout[-5_000:] + run.stderr[-5_000:]
    return run.stdout
