"""From probed queries to the least slack at which queries like them reach a recall."""

import math
from typing import NamedTuple

import numpy as np

from knnd.kernels.graph.search import DISTANCE, FAR_SLACK, SPLIT, TRAITS
from knnd.model.arrays import Floats, Mask

SLACKS = np.array([0.0, *(0.004 * 1.1**step for step in range(63))])  # A step is a place in this list.
_USUAL_STEP, _MARGIN_STEPS = 28, 3
ANY_QUERY = np.array([-math.inf] * TRAITS + [math.inf] * (TRAITS + 2))
_STANDARD_ERRORS = 1.75  # By which samples must pass the target, so that other queries reach it too.
_TWO_GROUPS = 0.8  # The share of the variance that a split must explain. In one bell curve it explains 0.64.
_SMALLEST_GROUP = 8


def sample_size(k: int) -> int:
    """How many samples are enough. The recall of a query for more neighbours varies less."""
    return 2_048 if k < 5 else 1_024 if k < 50 else 256


class Samples(NamedTuple):
    """What probes found, a row for each query. They hold no vectors."""

    traits: Floats
    recalls: Floats  # At each step.
    visits: Floats  # The nodes seen by each step, or 0 once the probe had stopped.

    @property
    def size(self) -> int:
        return len(self.traits)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self)

    def take(self, which: Mask | slice) -> "Samples":
        return Samples(*(column[which] for column in self))


NO_SAMPLES = Samples(np.empty((0, TRAITS)), *np.empty((2, 0, len(SLACKS)), np.float32))


def joined(*parts: Samples) -> Samples:
    return Samples(*map(np.concatenate, zip(*parts, strict=True)))


class Beam(NamedTuple):
    """How to walk for one kind of query, and what that gives."""

    step: int
    split: float  # Queries beyond this distance take `far_step`,
    far_step: int | None  # or the scan.
    visits: float  # For a query, on average.
    scanned_share: float
    recall: float = math.nan  # Of the queries that a walk answers, once measured.

    @property
    def slack(self) -> float:
        return float(SLACKS[self.step])

    def rule(self, lowest: Floats, highest: Floats) -> Floats:
        """What the kernel needs beside the slack, if it is to trust walks with traits between those."""
        rule = np.concatenate([lowest, highest, ANY_QUERY[2 * TRAITS :]])
        rule[SPLIT], rule[FAR_SLACK] = self.split, math.inf if self.far_step is None else SLACKS[self.far_step]
        return rule

    def recalls(self, samples: Samples) -> Floats:
        """What each of the sampled queries would get."""
        far = 1.0 if self.far_step is None else samples.recalls[:, self.far_step]
        return np.where(samples.traits[:, DISTANCE] > self.split, far, samples.recalls[:, self.step])

    def measured_on(self, samples: Samples) -> "Beam":
        """The same beam, with the recall of those among the samples that a walk would answer."""
        walked = (samples.traits[:, DISTANCE] <= self.split) | (self.far_step is not None)
        return self._replace(recall=float(self.recalls(samples).mean(where=walked))) if walked.any() else self


def fit_beam(samples: Samples, target: float, enough: int | None) -> Beam | None:
    """The cheapest beam that reaches `target`, if any does: safely, or at a best guess if `enough` is None.

    Near and far queries get a slack each where one for all would serve the easy ones at the others' expense.
    """
    unseen = None if enough is None else max(0.0, 1 - samples.size / enough)
    step, split = _least_step(samples, target, unseen), _split(samples.traits[:, DISTANCE])
    if split < math.inf:
        is_far = samples.traits[:, DISTANCE] > split
        near, far = samples.take(~is_far), samples.take(is_far)
        if step is None or min(group.recalls[:, step].mean() for group in (near, far)) < target:
            return _split_beam(near, far, split, _least_step(near, target, unseen), _least_step(far, target, unseen))
    if step is None:
        return None
    return Beam(step, math.inf, None, _visits(samples, step), 0.0)


def likely_step(hope: Beam | None) -> int:
    """About where a safe beam will lie, given the best guess from a few samples."""
    return min(hope.step + _MARGIN_STEPS, len(SLACKS) - 1) if hope else _USUAL_STEP


def _split_beam(near: Samples, far: Samples, split: float, step: int | None, far_step: int | None) -> Beam | None:
    if step is None:
        return None
    share = far.size / (near.size + far.size)
    visits = (1 - share) * _visits(near, step) + share * _visits(far, step)
    if far_step is None:
        return Beam(step, split, None, visits, share)
    far_step = max(step, far_step)
    return Beam(step, split, far_step, visits + share * _visits(far, far_step), 0.0)


def _least_step(samples: Samples, target: float, unseen: float | None) -> int | None:
    """Few samples may all have been lucky, so `unseen` queries that found nothing are counted with them."""
    size = samples.size + (unseen or 0.0)
    means = samples.recalls.sum(axis=0) / size
    if unseen is not None:
        variances = np.einsum("ij,ij->j", samples.recalls, samples.recalls) / size - means**2
        means -= _STANDARD_ERRORS * np.sqrt(variances.clip(0) / size)
    return int(passing[0]) if len(passing := np.flatnonzero(means >= target)) else None


def _visits(samples: Samples, step: int) -> float:
    """The mean visits at a step. Those of a probe that stopped before it are taken to grow as the others' do."""
    before, after = samples.visits[:, :step], samples.visits[:, 1 : step + 1]
    growth = (after.sum(axis=0) + 1) / ((before * (after > 0)).sum(axis=0) + 1)
    return float(samples.visits[:, 0].mean() * growth.prod())


def _split(distances: Floats) -> float:
    """The distance between two distinct groups, by Otsu's method, or infinity if there is only one."""
    ordered, size = np.sort(distances - distances.mean()), len(distances)
    sizes = np.arange(_SMALLEST_GROUP, size - _SMALLEST_GROUP + 1)
    explained = ordered.cumsum()[sizes - 1] ** 2 * size / (sizes * (size - sizes))
    if not len(sizes) or explained.max() <= _TWO_GROUPS * (ordered @ ordered) + 1e-6:
        return math.inf
    at = sizes[explained.argmax()]
    return float(ordered[at - 1 : at + 1].mean() + distances.mean())
