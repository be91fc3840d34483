"""The approximate indexes that knnd's graph is compared with. Each has one setting that trades speed for recall."""

from pathlib import Path

import hnswlib
import numpy as np
from rabitqlib import SymqgIndex

from benchmarks.data.store import FOLDER
from benchmarks.embedding_cases import Case

EFFORTS = (10, 12, 14, 17, 20, 24, 28, 34, 40, 48, 56, 68, 80, 100, 120, 150, 200, 300, 500)


class Peer:
    """Another library's index of a case's points, with some of its build settings."""

    name: str

    def __init__(self, case: Case, **settings: int) -> None:
        self.case, self.settings, self.dimension = case, settings, case.points.shape[1]

    def prepared(self, threads: int) -> "Peer":
        """Load the index, building and saving it the first time."""
        path = FOLDER / "-".join(map(str, (self.name, *self.case.points.shape, *self.settings.values())))
        if not path.exists():
            self.build(threads)
            self.save(partial := path.with_suffix(".partial"))
            partial.replace(path)
        self.load(path)
        return self

    def build(self, threads: int) -> None:
        raise NotImplementedError

    def save(self, path: Path) -> None:
        raise NotImplementedError

    def load(self, path: Path) -> None:
        raise NotImplementedError

    def search(self, queries: np.ndarray, k: int, effort: int, threads: int) -> np.ndarray:
        raise NotImplementedError


class Hnswlib(Peer):
    name = "hnswlib"

    def _empty(self):
        """On points of unit length the dot product ranks as the cosine does, and is faster."""
        return hnswlib.Index("ip" if self.case.metric == "cosine" else "l2", self.dimension)

    def build(self, threads):
        self.index = self._empty()
        self.index.init_index(len(self.case.points), ef_construction=200, **self.settings)
        self.index.add_items(self.case.points, num_threads=threads)

    def save(self, path):
        self.index.save_index(str(path))

    def load(self, path):
        self.index = self._empty()
        self.index.load_index(str(path))

    def search(self, queries, k, effort, threads):
        self.index.set_ef(effort)
        return self.index.knn_query(queries, k, num_threads=threads)[0]


class SymphonyQG(Peer):
    name = "SymphonyQG"

    def build(self, threads):
        self.index = SymqgIndex(self.dimension, seed=0, **self.settings)
        self.index.add(self.case.points, num_threads=threads)

    def save(self, path):
        self.index.save(path)

    def load(self, path):
        self.index = SymqgIndex.load(path)

    def search(self, queries, k, effort, threads):
        return self.index.search(queries, k, effort, num_threads=threads)[0]


def peers_for(case: Case) -> list[Peer]:
    """Of those that share a name, the fastest counts."""
    shapes = (32, 32), (64, 32), (32, 8), (64, 8)
    symphonies = [SymphonyQG(case, max_degree=degree, nbits=bits) for degree, bits in shapes]
    return [*symphonies, *(Hnswlib(case, M=m) for m in (8, 12, 24, 48))]
