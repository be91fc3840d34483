"""How much memory the server may use when nobody has said."""

import contextlib
from pathlib import Path

import psutil

_SHARE = 0.5  # The limit is on what indexes hold, and a rebuild briefly needs a second copy.


def default_limit(groups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """A share of the machine's memory, or of the tightest control group around this process."""
    limits = [psutil.virtual_memory().total]
    for file in _limit_files(groups, membership):
        with contextlib.suppress(OSError, ValueError):  # An unlimited group says "max".
            limits.append(int(file.read_text()))
    return int(_SHARE * min(limits))


def _limit_files(groups: Path, membership: Path) -> list[Path]:
    lines = membership.read_text().splitlines() if membership.exists() else []
    own = Path(next((line.removeprefix("0::/") for line in lines if line.startswith("0::/")), ""))
    return [groups / "memory/memory.limit_in_bytes", *(groups / group / "memory.max" for group in (own, *own.parents))]
