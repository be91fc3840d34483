"""The approximate indexes that knnd's graph is compared with. Each has one setting that trades speed for recall."""

from pathlib import Path

import numpy as np

from benchmarks.data.store import FOLDER


class Peer:
    name: str
    efforts: tuple[int, ...] = (10, 12, 14, 17, 20, 24, 28, 34, 40, 48, 56, 68, 80, 100, 120, 150, 200, 300, 500)

    def __init__(self, data_name: str, points: np.ndarray, is_unit: bool) -> None:
        """On points of unit length the dot product ranks as the distance does, and some peers are faster with it."""
        self.points, self.dimension, self.is_unit = points, points.shape[1], is_unit
        self._path = FOLDER / f"{data_name}-{len(points)}-{self.name}"

    def prepare(self, threads: int) -> None:
        """Load the index, building and saving it the first time."""
        if not self._path.exists():
            self.build(threads)
            self.save(partial := self._path.with_suffix(".partial"))
            partial.replace(self._path)
        self.load(self._path)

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
        import hnswlib

        return hnswlib.Index("ip" if self.is_unit else "l2", self.dimension)

    def build(self, threads):
        self.index = self._empty()
        self.index.init_index(len(self.points), M=16, ef_construction=200)
        self.index.add_items(self.points, num_threads=threads)

    def save(self, path):
        self.index.save_index(str(path))

    def load(self, path):
        self.index = self._empty()
        self.index.load_index(str(path))

    def search(self, queries, k, effort, threads):
        self.index.set_ef(effort)
        return self.index.knn_query(queries, k, num_threads=threads)[0].astype(np.int64)


class SymphonyQG(Peer):
    name = "SymphonyQG"

    def build(self, threads):
        from rabitqlib import SymqgIndex

        self.index = SymqgIndex(self.dimension, seed=0)
        self.index.add(self.points, num_threads=threads)

    def save(self, path):
        self.index.save(path)

    def load(self, path):
        from rabitqlib import SymqgIndex

        self.index = SymqgIndex.load(path)

    def search(self, queries, k, effort, threads):
        return self.index.search(queries, k, effort, num_threads=threads)[0]


class FaissFastScan(Peer):
    name = "faiss fast scan"
    reranked = 3  # Times k.
    efforts = (2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384)

    def build(self, threads):
        import faiss

        faiss.omp_set_num_threads(threads)
        metric = faiss.METRIC_INNER_PRODUCT if self.is_unit else faiss.METRIC_L2
        self.index = faiss.index_factory(self.dimension, f"IVF512,PQ{self.dimension // 2}x4fs,RFlat", metric)
        self.index.train(self.points)
        self.index.add(self.points)

    def save(self, path):
        import faiss

        faiss.write_index(self.index, str(path))

    def load(self, path):
        import faiss

        self.index = faiss.read_index(str(path))

    def search(self, queries, k, effort, threads):
        import faiss

        faiss.omp_set_num_threads(threads)
        self.index.k_factor = self.reranked
        faiss.extract_index_ivf(self.index).nprobe = effort
        return self.index.search(queries, k)[1]


class Scann(Peer):
    name = "ScaNN"
    reranked = 4
    efforts = FaissFastScan.efforts

    def build(self, threads):
        import scann

        builder = scann.scann_ops_pybind.builder(self.points, 10, "dot_product" if self.is_unit else "squared_l2")
        builder.set_n_training_threads(threads)
        builder.tree(500, 50, training_sample_size=len(self.points), spherical=self.is_unit, quantize_centroids=True)
        builder.score_ah(2, anisotropic_quantization_threshold=0.2 if self.is_unit else float("nan"))
        self.index = builder.reorder(100).build()

    def save(self, path):
        path.mkdir(exist_ok=True)
        self.index.serialize(str(path), relative_path=True)

    def load(self, path):
        import scann

        self.index = scann.scann_ops_pybind.load_searcher(str(path))

    def search(self, queries, k, effort, threads):
        self.index.set_num_threads(threads)
        search = self.index.search_batched if threads == 1 else self.index.search_batched_parallel
        return search(queries, k, self.reranked * k, effort)[0].astype(np.int64)


class DeepFaissFastScan(FaissFastScan):
    reranked = 10


class DeepScann(Scann):
    reranked = 10


# Of those that share a name, the faster counts.
PEERS = (Hnswlib, SymphonyQG, FaissFastScan, DeepFaissFastScan, Scann, DeepScann)
