"""Where benchmark data comes from, and where it is kept between runs."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()) / "knnd" / "benchmarks"


def cached(load: Callable[[], np.ndarray]) -> Callable[[], np.ndarray]:
    @wraps(load)
    def load_once() -> np.ndarray:
        path = FOLDER / f"{load.__name__}.npy"
        if not path.exists():
            FOLDER.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=FOLDER, delete=False) as file:
                np.save(file, load())
            Path(file.name).replace(path)
        return np.load(path)

    return load_once


@contextmanager
def debian_package(name: str) -> Iterator[Path]:
    """The package's files, unpacked but not installed."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["apt-get", "-qq", "download", name], cwd=folder, check=True)
        subprocess.run(["dpkg", "-x", next(Path(folder).glob("*.deb")), folder], check=True)
        yield Path(folder)
