"""What checks have shown about the queries that are coming now."""

import math
from collections.abc import Sequence

from knnd.model.arrays import Floats
from knnd.search.graph.beams import NO_SAMPLES, Beam, Samples, fit_beam, joined, likely_step
from knnd.search.graph.profile import Profile

FEWEST_SAMPLES = 96  # Of live queries, before any of their kind is walked.
FIRST_LOOK = 32  # Samples, before which nothing is concluded.
_SAMPLES_PER_FIT = 16
_MOST_KNOWN = 4
_LEAST_SPREAD = 0.02
_SAME, _WORSE = 2, 6  # Standard errors of recall. The second is tested often, on a few skewed values.


class Evidence:
    """The latest samples of the present kind of query, and the beam that they support. Not thread-safe.

    When the kind changes, its samples are put aside and there is no beam. A kind that proves to be a known one takes
    up that one's samples. So does one that is like the stored points, but only later, as those are a rougher guide.
    """

    def __init__(self, target: float, enough: int, known: Sequence[Samples], stored: Samples | None) -> None:
        self._target, self._enough, self._known, self._stored = target, enough, list(known), stored
        self._start()

    def _start(self) -> None:
        self._samples = NO_SAMPLES
        self._new: list[Samples] = []
        self._unreported = 0  # So many of the oldest samples are of stored points, and stay out of the reported recall.
        self.is_like_stored = False
        self.profile: Profile | None = None
        self.beam: Beam | None = None
        self.hope: Beam | None = None  # The beam to expect once there are enough samples.

    @property
    def size(self) -> int:
        return self._samples.size

    @property
    def is_complete(self) -> bool:
        return self.size >= self._enough

    @property
    def is_nearly_known(self) -> bool:
        """Whether only a few more samples are wanted to confirm that the queries are like the stored points."""
        return self.is_like_stored and FIRST_LOOK <= self.size < max(self._enough // 4, FEWEST_SAMPLES)

    @property
    def kinds(self) -> list[Samples]:
        """The samples of the latest kinds that were measured."""
        return [*self._known, self._samples][-_MOST_KNOWN:] if self.profile else self._known

    @property
    def nbytes(self) -> int:
        return sum(samples.nbytes for samples in (*self._known, self._samples))

    @property
    def probe_step(self) -> int:
        return self.beam.step if self.beam else likely_step(self.hope)

    def change(self, records: Floats) -> int | None:
        """Watch the next queries, and start afresh if they are of another kind. Returns where that began."""
        place = self.profile.change(records) if self.profile else None
        if place is not None:
            self._put_aside()
        return place

    def add(self, samples: Samples) -> None:
        self._new.append(samples.take(slice(self.change(samples.traits), None)))
        if sum(part.size for part in self._new) < _SAMPLES_PER_FIT:
            return
        new = joined(*self._new)
        if self.beam and _shortfall(new, self._samples, self.beam) > _WORSE:
            self._put_aside()
        was_complete, self._new = self.is_complete, []
        self._unreported = max(0, self._unreported - 2 * new.size)
        self._samples = joined(self._samples, new).take(slice(-self._enough, None))
        if self._stored and not was_complete:
            self.is_like_stored = Profile(self._stored.traits).fits(self._samples.traits)
        if self.size >= FEWEST_SAMPLES:
            if not was_complete:  # From then on it stays, so that a slow drift is noticed too.
                self._recognise()
                self.profile = Profile(self._samples.traits, self.profile)
            beam = fit_beam(self._samples, self._target, self._enough)
            self.beam = beam and beam.measured_on(self._samples.take(slice(self._unreported, None)))
        self.hope = self.beam if self.is_complete else fit_beam(self._samples, self._target, None)

    def _put_aside(self) -> None:
        self._known = self.kinds
        self._start()

    def _recognise(self) -> None:
        """Take up the samples of a kind that these queries cannot be told from."""
        live, stored = self._samples, self._stored
        for known in reversed(self._known):
            if Profile(known.traits).fits(live.traits) and abs(self._shortfall_from(known)) < _SAME:
                self._known = [other for other in self._known if other is not known]
                self._samples = joined(known, live).take(slice(-self._enough, None))
                return
        is_due = self.is_like_stored and live.size >= self._enough // 4
        if stored and is_due and (shortfall := self._shortfall_from(stored)) < _SAME:
            self._samples = joined(stored, live).take(slice(-self._enough, None))
            # Stored points tend to fare worse than queries. That makes for a safe beam, but a poor report.
            self._unreported = max(0, self.size - live.size * (2 if shortfall > -1 else 1))

    def _shortfall_from(self, other: Samples) -> float:
        beam = fit_beam(other, self._target, self._enough)
        return _shortfall(self._samples, other, beam) if beam else 0.0


def _shortfall(new: Samples, old: Samples, beam: Beam) -> float:
    """By how many standard errors the beam serves the new queries worse than the old."""
    got, expected = beam.recalls(new), beam.recalls(old)
    spread = max(got.std(), expected.std(), _LEAST_SPREAD)
    return float((expected.mean() - got.mean()) / spread / math.sqrt(1 / new.size + 1 / old.size))
