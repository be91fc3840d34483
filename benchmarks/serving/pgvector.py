"""pgvector's HNSW index at its default build settings, loaded by pgbench with a prepared statement."""

import re
import subprocess
from pathlib import Path

import psycopg

from benchmarks.serving import wrk
from benchmarks.serving.wire import encode
from benchmarks.serving.workload import K, Share, Workload

_OPERATORS = {
    "euclidean": ("<->", "vector_l2_ops"),
    "cosine": ("<#>", "vector_ip_ops"),  # Its quickest for unit vectors.
}
_BEAMS = (10, 12, 15, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 200, 256, 320, 400)
_EQUAL_WITHIN = 0.001  # Or a few neighbours that no beam finds would cost it the widest.


def is_installed(url: str) -> bool:
    with psycopg.connect(url) as connection:
        return bool(connection.execute("SELECT FROM pg_available_extensions WHERE name = 'vector'").rowcount)


class Pgvector:
    """Queries wait in a table, which spares it the parsing of their text."""

    def __init__(self, workload: Workload, url: str, pgbench: Path) -> None:
        self._workload, self._url, self._pgbench = workload, url, pgbench
        operator, self._class = _OPERATORS[workload.metric]
        wanted = "(SELECT vector FROM queries WHERE id = :query)"
        self._search = f"SELECT id, vector {operator} {wanted} AS distance FROM points ORDER BY distance LIMIT {K}"
        self.beam = _BEAMS[0]

    def ingest(self) -> None:
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
            for table, vectors in (("points", self._workload.points), ("queries", self._workload.queries)):
                connection.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, vector vector({vectors.shape[1]}))")
                with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                    for row, vector in enumerate(vectors):
                        copy.write(b"%d\t%b\n" % (row, encode(vector)))
            connection.execute("SET maintenance_work_mem = '1GB'")
            connection.execute(f"CREATE INDEX ON points USING hnsw (vector {self._class})")
            connection.execute("VACUUM ANALYZE points, queries")
            connection.execute("CHECKPOINT")

    def match(self, recall: float, queries: int) -> float:
        """Take the narrowest beam that does as well as any whose recall stays under `recall`. Returns its recall."""
        reached = {_BEAMS[0]: self._recall(_BEAMS[0], queries)}
        for beam in _BEAMS[1:]:
            if max(reached.values()) >= recall or (wider := self._recall(beam, queries)) > recall:
                break
            reached[beam] = wider
        self.beam = min(beam for beam, own in reached.items() if own >= max(reached.values()) - _EQUAL_WITHIN)
        return reached[self.beam]

    def rate(self, seconds: int) -> float:
        script = f"\\set query random(0, {len(self._workload.queries) - 1})\n{self._search}"
        options = f"--no-vacuum --protocol prepared --client {wrk.CONNECTIONS} --time {seconds} --file -".split()
        command = [self._pgbench, *options, self._with_beam(self.beam)]
        report = subprocess.run(command, input=script, capture_output=True, check=True, text=True).stdout
        return float(re.search(r"tps = ([\d.]+)", report)[1])

    def _recall(self, beam: int, queries: int) -> float:
        search = self._search.replace(":query", "%s")
        with psycopg.connect(self._with_beam(beam)) as connection:
            answers = [[row[0] for row in connection.execute(search, [query])] for query in range(queries)]
        return self._workload.recall(answers, Share(100))

    def _with_beam(self, beam: int) -> str:
        return psycopg.conninfo.make_conninfo(self._url, options=f"-c hnsw.ef_search={beam}")
