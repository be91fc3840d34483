"""How much memory the server may use when nobody has said, and giving back what it no longer uses."""

import contextlib
import ctypes
import platform
from pathlib import Path

import psutil

_OVERHEAD = 400 << 20  # The interpreter, the compiler and requests under way.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def default_limit(groups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """Half of what is left of the machine, or of the tightest control group: growing and rebuilding make copies."""
    limits: list[int] = [psutil.virtual_memory().total]
    for file in _limit_files(groups, membership):
        with contextlib.suppress(OSError, ValueError):  # An unlimited group says "max".
            limits.append(int(file.read_text()))
    return max(min(limits) - _OVERHEAD, min(limits) // 5) // 2


def return_large_blocks() -> None:
    """Left alone, glibc keeps freed blocks of up to 32 MiB for each thread, which adds up to hundreds of megabytes."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 16 << 20)


def _limit_files(groups: Path, membership: Path) -> list[Path]:
    lines = membership.read_text().splitlines() if membership.exists() else []
    own = Path(next((line.removeprefix("0::/") for line in lines if line.startswith("0::/")), ""))
    return [groups / "memory/memory.limit_in_bytes", *(groups / group / "memory.max" for group in (own, *own.parents))]
