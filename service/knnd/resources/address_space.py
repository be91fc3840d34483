"""Address space for large columns to grow into, so that they are not copied. A page costs nothing until it is used."""

import mmap
import os
import resource
import weakref
from contextlib import suppress
from pathlib import Path

_MOST_RESERVATIONS = 32  # Address space is large, but not endless.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)  # Python has the name from 3.13 on.
_STRICT_OVERCOMMIT = "2"

_reservations: "weakref.WeakSet[mmap.mmap]" = weakref.WeakSet()


def reserve(least: int) -> mmap.mmap | None:
    """As many bytes as the machine has, or None if that is under `least` or would count against some limit."""
    size = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    try:
        if size < least or len(_reservations) >= _MOST_RESERVATIONS or _is_limited():
            return None
        memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | _NO_RESERVE)
    except OSError:  # Also where there is no /proc, since only Linux is known to behave like this.
        return None
    with suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)  # As NumPy does for its own large arrays.
    _reservations.add(memory)
    return memory


def _is_limited() -> bool:
    if Path("/proc/sys/vm/overcommit_memory").read_text().strip() == _STRICT_OVERCOMMIT:
        return True
    limits = resource.RLIMIT_AS, resource.RLIMIT_DATA
    return any(resource.getrlimit(limit)[0] != resource.RLIM_INFINITY for limit in limits)
