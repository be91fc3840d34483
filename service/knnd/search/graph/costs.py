"""What scans and walks cost: estimates, corrected by the times that they take."""

from knnd.search.graph.beams import Beam
from knnd.search.graph.walking import Walks

_SIZE_CLASSES = 3
_MOST_CORRECTION = 4.0
_WEIGHT = 0.1  # Of the latest time, if it is that of one query.


def size_class(count: int) -> int:
    """Requests of one class cost about the same for each query."""
    return (count >= 5) + (count >= 64)


class Costs:
    """The seconds that one query takes, in a request of `count`. Updates may race, and then one is lost."""

    def __init__(self, k: int) -> None:
        self._k = k
        self._scan, self._walk = [1.0] * _SIZE_CLASSES, [1.0] * _SIZE_CLASSES

    def scan(self, walks: Walks, count: int) -> float:
        return walks.scan.seconds(count, self._k) * self._scan[size_class(count)]

    def walk(self, walks: Walks, count: int, visits: float) -> float:
        reads = self._k * (40e-9 + walks.scan.space.dimension * 0.6e-9)
        per_visit: float = 8e-9 + walks.graph.codes.values.shape[1] * 40e-12
        return (visits * per_visit + reads + 5e-6 / count) * self._walk[size_class(count)]

    def beam(self, walks: Walks, count: int, beam: Beam) -> float:
        """A walk with this beam, and its share of scans."""
        scanned = max(1, int(count * beam.scanned_share))
        return self.walk(walks, count, beam.visits) + beam.scanned_share * self.scan(walks, scanned)

    def scanned(self, walks: Walks, count: int, seconds: float) -> None:
        _correct(self._scan, count, seconds / count / self.scan(walks, count))

    def walked(self, walks: Walks, count: int, visits: float, seconds: float) -> None:
        _correct(self._walk, count, seconds / count / self.walk(walks, count, visits))

    def not_walked(self, count: int) -> None:
        """Forget a little, so that one slow spell does not rule walks out for good."""
        self._walk[size_class(count)] **= 0.99


def _correct(factors: list[float], count: int, ratio: float) -> None:
    at = size_class(count)
    factor = factors[at] * min(max(ratio, 1 / 3), 3.0) ** min(1.0, _WEIGHT + count / 100)
    factors[at] = min(max(factor, 1 / _MOST_CORRECTION), _MOST_CORRECTION)
