"""How much memory the server may use when nobody has said, and giving back what it no longer uses."""

import contextlib
import gc
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from knnd.resources import allocator
from knnd.resources.memory_budget import MemoryBudget
from knnd.resources.reservation import WorkSpace

_OVERHEAD = 400 << 20  # The interpreter, the compiler and requests under way.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_TRIM_SECONDS = 0.5
_COLLECT_SECONDS = 3


def default_limit(
    groups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup"), processes: int = 1
) -> int:
    """Half of what is left of the machine, or of the tightest control group: growing and rebuilding make copies."""
    limits: list[int] = [psutil.virtual_memory().total]
    for file in _limit_files(groups, membership):
        with contextlib.suppress(OSError, ValueError):  # An unlimited group says "max".
            limits.append(int(file.read_text()))
    return max(min(limits) - processes * _OVERHEAD, min(limits) // 5) // 2


def keep_within_bound(budget: MemoryBudget) -> None:
    """Have large requests take turns while the process is close to twice the limit plus the overhead."""
    if budget.limit is not None:
        process, most = psutil.Process(), 2 * budget.limit + _OVERHEAD
        budget.work_space.measure_free = lambda: most - process.memory_info().rss
        threading.Thread(target=_collect, args=[budget.work_space], name="collecting garbage", daemon=True).start()


def return_large_blocks() -> None:
    """Make glibc give freed memory back to the system.

    Left alone, it keeps freed blocks of up to 32 MiB in each of many heaps, and every gap between smaller ones.
    """
    if libc := allocator.glibc():
        libc.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 16 << 20)
        libc.mallopt(_M_ARENA_MAX, 2)
        threading.Thread(target=_trim, name="returning memory", daemon=True).start()


def _collect(work_space: WorkSpace) -> None:
    """Python collects cycles by the count of objects, so a few that hold large arrays could crowd it for good."""
    while True:
        time.sleep(_COLLECT_SECONDS)
        if work_space.was_crowded:
            work_space.was_crowded = False
            gc.collect()


def _trim() -> None:
    while True:
        time.sleep(_TRIM_SECONDS)
        allocator.return_freed_memory()


def _limit_files(groups: Path, membership: Path) -> Iterator[Path]:
    """The limits of this process's control group and of each group around it, in version 2 and version 1."""
    lines = membership.read_text().splitlines() if membership.exists() else []
    own = {name: path for _, names, path in (line.split(":", 2) for line in lines) for name in names.split(",")}
    for controller, file in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        group = Path(own.get(controller, "").lstrip("/"))
        yield from (groups / controller / folder / file for folder in (group, *group.parents))
