"""Deciding whether a graph should answer, given that the recall may be below 1, and building it."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from knnd.kernels.quantized.codes import Codes
from knnd.model.arrays import Floats, Ints, Mask
from knnd.search.graph.calibration import Trial, latecomers
from knnd.search.graph.graph_building import Inherited, build_graph
from knnd.search.graph.hnsw import Hnsw
from knnd.search.protocol import Batch, BuildCancelledError, Choice, Rows, Structure, Tuning, none_hidden
from knnd.search.quantized.quantizer import can_be_coded, likely_share
from knnd.search.quantized.scan import CodeScan
from knnd.search.selector.exact import choose_exact, microseconds
from knnd.search.space import Space

_FEWEST_POINTS = 64
_FASTEST_WALK = 10e-6  # Seconds. An exact structure as fast as this needs no rival.
_MOST_WEAR = 0.5
_USUAL_KS = (10, 1, 100)
_CEILING_QUERIES = 128
_COARSE_CEILING, _COARSE_READS = 0.998, 2.0  # Coarse codes may take this many times the reads of fine ones.


def choose(
    space: Space, tuning: Tuning, vectors: Floats, rows: Ints, previous: Structure | None, cancelled: Callable[[], bool]
) -> Structure:
    exact = choose_exact(space, tuning, vectors, rows, cancelled)
    table, is_asked_for = none_hidden(vectors), tuning.algorithm == "hnsw"
    if not can_be_coded(space):
        return _because(exact, f"A graph would gain nothing under {space.metric}")
    if len(rows) < _FEWEST_POINTS or (exact.query_seconds < _FASTEST_WALK and not is_asked_for):
        return _because(exact, "An exact answer is as quick as any graph's here")
    ordered, inherited, probes, wear = _order(rows, previous)
    scan = CodeScan.build(space, vectors, ordered, with_coarse=True)
    codes, ceiling = _codes_to_walk(scan, probes, table)
    if ceiling < (1 + tuning.recall) / 2:
        return _because(exact, f"A graph's codes blur these points, and would cap its recall at {ceiling:.3f}")
    hnsw = Hnsw(scan, build_graph(scan.fine, codes, tuning, inherited, cancelled), probes, tuning.recall, wear)
    for k in _USUAL_KS:
        if cancelled():
            raise BuildCancelledError
        if 2 * k <= len(rows):
            hnsw.calibrate(table, k)
    _, recall, seconds = hnsw.settings[10]
    if seconds == math.inf:
        return _because(exact, f"A graph did not reach a recall of {tuning.recall:g}")
    figures = (
        f"On {len(rows):,} points a graph finds {recall:.1%} of the 10 nearest in {microseconds(seconds)}, "
        f"and an exact search takes {microseconds(exact.query_seconds)}"
    )
    if seconds >= exact.query_seconds and not is_asked_for:
        return _because(exact, figures)
    hnsw.plan = Choice("hnsw", f"{figures}. A request is scanned exactly whenever that is cheaper.", recall)
    return hnsw


def _because(exact: Structure, reason: str) -> Structure:
    exact.plan = replace(exact.plan, reason=f"{reason}. {exact.plan.reason}")
    return exact


def _order(rows: Ints, previous: Structure | None) -> tuple[Ints, Inherited | None, Mask, float]:
    """The rows in the order of their nodes: those of a graph that is worth growing, then the rest at random."""
    random = np.random.default_rng(len(rows))
    if isinstance(previous, Hnsw):
        stays = np.isin(previous.scan.rows, rows)
        if (wear := previous.wear + 1 - float(stays.mean())) < _MOST_WEAR:
            kept = previous.scan.rows[stays]
            inherited = Inherited(previous.graph.links, np.where(stays, stays.cumsum() - 1, -1))
            new = random.permutation(rows[~np.isin(rows, kept)])
            probes = np.concatenate([previous.probes[stays], latecomers(len(new))])
            return np.concatenate([kept, new]), inherited, probes, wear * len(kept) / len(rows)
    return random.permutation(rows), None, latecomers(len(rows)), 0.0


def _codes_to_walk(scan: CodeScan, probes: Mask, table: Rows) -> tuple[Codes, float]:
    """The smallest codes that tell near from far, and the recall of a walk that saw every point by them."""
    trial = Trial(scan, probes, table, 10, _CEILING_QUERIES)

    def measure(codes: Codes) -> tuple[float, int]:
        reads = []

        def answer(batch: Batch, _: Ints) -> None:
            reads.append(scan.scan(batch, np.arange(len(batch.queries)), codes, likely_share(scan.space)))

        return float(trial.recalls(answer, extra=1)[0].mean()), sum(reads)

    fine_ceiling, fine_reads = measure(scan.fine)
    if scan.coarse:
        ceiling, reads = measure(scan.coarse)
        if ceiling >= _COARSE_CEILING and reads <= _COARSE_READS * fine_reads:
            return scan.coarse, ceiling
    return scan.fine, fine_ceiling
