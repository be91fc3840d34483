"""Fetching data once, and keeping it outside the repository."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import NamedTuple

import numpy as np

from knnd.model.arrays import Array, Floats

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()) / "knnd" / "benchmarks"


class Dataset(NamedTuple):
    vectors: Floats
    labels: Array = np.empty(0)

    def held_out(self, count: int) -> tuple[Floats, Floats]:
        """Shuffle, and split into points and `count` queries."""
        shuffled = self.vectors[np.random.default_rng(0).permutation(len(self.vectors))]
        return shuffled[count:], shuffled[:count]


def cached(load: Callable[[], Dataset]) -> Callable[[], Dataset]:
    @wraps(load)
    def load_once() -> Dataset:
        path = FOLDER / f"{load.__name__}.npz"
        if not path.exists():
            dataset = load()
            FOLDER.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=FOLDER, delete=False) as file:
                np.savez(file, **dataset._asdict())
            Path(file.name).replace(path)
        with np.load(path) as arrays:
            return Dataset(**arrays)

    return load_once


@contextmanager
def debian_package(name: str) -> Iterator[Path]:
    """The root of a Debian package's files, unpacked without installing it."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["apt-get", "download", "-qq", name], cwd=folder, check=True)
        subprocess.run(["dpkg", "-x", next(Path(folder).glob("*.deb")), folder], check=True)
        yield Path(folder)
