"""Compiled kernels on disk.

Numba's own cache misses edits to the files that a kernel calls into, and processes that compile at the same time can
overwrite each other's entries. Here each variant has a file of its own, in a folder that is named by a hash of
everything else that shaped it.
"""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, registry, runtime, serialize

from knnd import kernels
from knnd.kernels.compiler.levels import PREBUILT_VARIABLE
from knnd.kernels.compiler.turns import make_private_folder, turn

log = logging.getLogger(__name__)

_PATIENCE = 5  # Seconds. Any kernel compiles sooner, unless its process is stopped or starved.


def cache_folder() -> Path:
    """Where this process saves what it compiles."""
    if root := os.environ.get("KNND_CACHE_DIR"):
        return Path(root) / _edition()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()) / "knnd" / "kernels" / _edition()


def prebuilt_folder() -> Path | None:
    """Where an image would have the kernels that fit this process. It is only read."""
    root = os.environ.get(PREBUILT_VARIABLE)
    return Path(root) / _edition() if root else None


@cache
def _edition() -> str:
    """Covers every kernel's source, since one kernel is compiled into another."""
    sources = [file.read_bytes() for file in sorted(Path(kernels.__file__).parent.rglob("*.py"))]
    processor = registry.cpu_target.target_context.codegen().magic_tuple()
    return _digest(sources, processor, numba.__version__, sys.version_info[:2], numba.config.BOUNDSCHECK)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Keeps the compiled variants of one kernel, in place of Numba's own cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name, self._module = function.__qualname__, function.__module__
        _edition()  # Now, while the sources on disk are those that were imported.

    def holds(self, signature: Any) -> bool:
        return any(map(os.path.exists, self._paths(signature)))

    def turn_to_compile(self, signature: Any) -> AbstractContextManager[bool]:
        """Waits while another process compiles this variant, which can then be loaded."""
        return turn(cache_folder() / f"{self._file_name(signature)}.lock", _PATIENCE)

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._paths(signature):
            if pickled := _read_if_intact(path):
                runtime.rtsys.initialize(context)  # All that it needs of `context.refresh`, which imports the compiler.
                return compiler.CompileResult._rebuild(context, *pickle.loads(pickled))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            _write_with_checksum(cache_folder() / self._file_name(signature), serialize.dumps(result._reduce()))
        except OSError as error:
            log.warning("kernel %s will be compiled again at the next start: %s", self._name, error)

    def _paths(self, signature: Any) -> list[Path]:
        return [folder / self._file_name(signature) for folder in (prebuilt_folder(), cache_folder()) if folder]

    def _file_name(self, signature: Any) -> str:
        return f"{self._name}-{_digest(self._module, str(signature))}"


def _write_with_checksum(path: Path, content: bytes) -> None:
    make_private_folder(path.parent)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        (draft := Path(scratch) / path.name).write_bytes(hashlib.sha256(content).digest() + content)
        draft.replace(path)


def _read_if_intact(path: Path) -> bytes | None:
    """Damaged machine code could crash or answer wrongly, so such a file counts as missing."""
    try:
        whole = path.read_bytes()
    except OSError:
        return None
    checksum, content = whole[:32], whole[32:]
    return content if hashlib.sha256(content).digest() == checksum else None
