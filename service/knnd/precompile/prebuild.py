"""`python -m knnd.precompile FOLDER` compiles the usual kernels for each level of x86-64, for an image.

The examples run once, at the best level of this CPU. The variants that they used are then compiled for the other
levels without being run, so this CPU need not have those.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import knnd
from knnd.kernels.compiler import jit, levels
from knnd.precompile import examples
from knnd.resources import threads
from knnd.server import service


def prebuild(folder: Path, use_kernels: Callable[[], None]) -> None:
    """Fill `folder` with the kernels that a module-level function uses. On a CPU of another family it stays empty."""
    folder.mkdir(parents=True, exist_ok=True)
    if (own := levels.best_level()) is None:
        return
    with tempfile.NamedTemporaryFile() as listing:
        _call_at(own, folder, _record, use_kernels, listing.name)
        others = [level for level in levels.LEVELS if level != own]
        threads.run(lambda level: _call_at(level, folder, _compile_recorded, listing.name), others)
    for lock in folder.glob("*/*.lock"):
        lock.unlink()
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)


def _call_at(level: levels.Level, folder: Path, function: Callable[..., None], *arguments: object) -> None:
    """Call in a new process, since Numba compiles for one CPU in each."""
    program = "import pickle, sys; function, arguments = pickle.load(sys.stdin.buffer); function(*arguments)"
    settings = {"KNND_CACHE_DIR": str(folder), levels.PREBUILT_VARIABLE: "", "PYTHONPATH": os.pathsep.join(sys.path)}
    call, environment = pickle.dumps((function, arguments)), os.environ | level.environment | settings
    subprocess.run([sys.executable, "-c", program], input=call, env=environment, check=True)


def _record(use_kernels: Callable[[], None], listing: str) -> None:
    use_kernels()
    Path(listing).write_bytes(pickle.dumps(jit.variants_in_use()))


def _compile_recorded(listing: str) -> None:
    for module, name, signature in pickle.loads(Path(listing).read_bytes()):
        getattr(import_module(module), name).compile(signature)


def use_usual_kernels() -> None:
    service.load_kernels()
    with knnd.open() as db:
        examples.commonest(db)
        examples.usual(db)
