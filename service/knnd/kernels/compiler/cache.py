"""Compiled kernels on disk.

Numba's own cache misses edits to the files that a kernel calls into, and processes that compile at
the same time can overwrite each other's entries. Here each variant has a file of its own, named by
a hash of everything that shaped it.
"""

import hashlib
import logging
import os
import pickle
import re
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

_KERNELS = Path(kernels.__file__).parent
_KERNEL_IMPORT = re.compile(r"^from knnd\.kernels([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def cache_folder() -> Path:
    if folder := os.environ.get("KNND_CACHE_DIR"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()) / "knnd" / "kernels"


@cache
def _source_hash(file: Path) -> str:
    """Covers `file` and every kernel module that it imports, however indirectly."""
    source = file.read_text()
    digest = hashlib.sha256(source.encode())
    for package, names in _KERNEL_IMPORT.findall(source):
        base = _KERNELS.joinpath(*package.split("."))
        for imported in (base.with_suffix(".py"), *(base / f"{name}.py" for name in re.findall(r"\w+", names))):
            if imported.exists():
                digest.update(_source_hash(imported).encode())
    return digest.hexdigest()


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Keeps the compiled variants of one kernel, in place of Numba's own cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__qualname__
        self._source = _source_hash(Path(function.__code__.co_filename))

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
