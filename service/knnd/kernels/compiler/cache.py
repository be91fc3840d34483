"""Compiled kernels on disk.

Numba's own cache misses edits to the files that a kernel calls into, and processes that compile at
the same time can overwrite each other's entries. Here each variant has a file of its own, named by
a hash of everything that shaped it.
"""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

from knnd import kernels

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    if folder := os.environ.get("KNND_CACHE_DIR"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()) / "knnd" / "kernels"


@cache
def _source_hash() -> str:
    """Covers every kernel's source, since one kernel is compiled into another."""
    files = sorted(Path(kernels.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Keeps the compiled variants of one kernel, in place of Numba's own cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__qualname__
        self._source = (_source_hash(), function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            payload = pickle.loads(self._path(signature, context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        context.refresh()
        return compiler.CompileResult._rebuild(context, *payload)

    def save_overload(self, signature: Any, result: Any) -> None:
        path = self._path(signature, result.codegen)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
                file.write(serialize.dumps(result._reduce()))
                file.flush()
                os.fsync(file.fileno())
            Path(file.name).replace(path)
        except OSError as error:
            log.warning("kernel %s will be compiled again at the next start: %s", self._name, error)

    def _path(self, signature: Any, codegen: Any) -> Path:
        tools = (numba.__version__, sys.version_info[:2], numba.config.BOUNDSCHECK)
        key = repr((self._source, str(signature), codegen.magic_tuple(), tools))
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
