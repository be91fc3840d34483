"""Compiling the commonest search kernels from start-up, so that a newcomer's first calls need not wait.

A helper process does it, at the lowest priority. In a thread it would hold the GIL against requests, and could not use
a second core while the server compiles kernels of its own.
"""

import logging
import os
import subprocess
import sys
from contextlib import suppress

from knnd.kernels.compiler.cache import cache_folder, prebuilt_folder
from knnd.kernels.compiler.turns import turn
from knnd.server import process_memory

log = logging.getLogger(__name__)

_LOWEST_PRIORITY = 19
_ROOM_FOR_A_HELPER = 300 << 20  # As a default memory limit: that of a container with 1,000 MiB.


def compile_ahead() -> None:
    """Run the helper to its end, unless the cache has had one, has one now or cannot be written to."""
    done, prebuilt = cache_folder() / "compiled-ahead", prebuilt_folder()
    with suppress(OSError):
        if (prebuilt and prebuilt.exists()) or done.exists() or process_memory.default_limit() < _ROOM_FOR_A_HELPER:
            return
        with turn(done.with_suffix(".lock")) as has_turn:
            if has_turn and _run_helper():
                done.touch()


def _run_helper() -> bool:
    """Start the helper, wait for it, and tell whether it finished its work.

    Its input closes when this process ends, however that comes about. Ctrl-C does not reach its process group.
    """
    command = [sys.executable, "-P", "-m", "knnd.precompile.ahead"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, process_group=0) as helper:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, helper.pid, _LOWEST_PRIORITY)
        log.info("compiling the commonest kernels in process %d", helper.pid)
        return helper.wait() == 0
