"""What a whole index takes, for integer ids without metadata, beside twice the vectors plus 48 bytes a point."""

import tempfile
import tracemalloc
from contextlib import closing

from benchmarks.data import generated, low_dimensional
from benchmarks.harness import Options, Table
from knnd.engine.database import Database
from knnd.engine.writes import Write
from knnd.model.settings import NewIndex


def run(options: Options) -> None:
    table = Table("A whole index, bytes a point", "Data", "Metric", "Vector", "memory_bytes", "Allocated", "Budget")
    cases = (
        ("cities", "haversine", low_dimensional.cities()),
        ("cities", "euclidean", low_dimensional.cities()),
        ("depth scan", "euclidean", low_dimensional.depth_scan()),
        ("shuttle", "euclidean", low_dimensional.shuttle()),
        ("uniform 1M x 3", "euclidean", generated.uniform(1_000_000, 3)),
    )
    for name, metric, data in cases:
        if not options.wants(name):
            continue
        count, dimension = data.vectors.shape
        with tempfile.TemporaryDirectory() as folder, closing(Database(folder)) as catalog:
            for traced in (False, True):  # The first round loads the kernels.
                if traced:
                    tracemalloc.start()
                new = NewIndex(name=f"traced-{traced}", dimension=dimension, metric=metric)
                index = catalog.create(new, Write(vectors=data.vectors))
                index.wait_until_built()
                index.snapshot()
            allocated = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
            sizes = (index.status().memory_bytes / count, allocated / count)
            table.add(name, metric, 8 * dimension, *sizes, 16 * dimension + 48)
