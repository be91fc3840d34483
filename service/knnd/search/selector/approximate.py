"""Deciding whether a graph should answer, given that the recall may be below 1, and building it."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from knnd.kernels.quantized.codes import QuantizedVectors
from knnd.model.arrays import Floats, Ints, Mask
from knnd.search.graph.building import Inherited, build_graph
from knnd.search.graph.calibration import StoredQueries, calibrate, last_inserted, probe_stored
from knnd.search.graph.hnsw import USUAL_KS, Hnsw
from knnd.search.graph.walking import Walks
from knnd.search.protocol import BuildCancelledError, Structure, Tuning, VisibleRows, none_hidden
from knnd.search.quantized.quantizer import can_be_quantized, likely_share
from knnd.search.quantized.scan import QuantizedScan
from knnd.search.selector.exact import choose_exact, microseconds
from knnd.search.space import Space

_FEWEST_POINTS = 64
_FASTEST_WALK = 10e-6  # Seconds. An exact structure as fast as this needs no rival.
_MOST_DELETED_SHARE = 0.5
_LITTLE_CHANGE = 0.05  # After this, what live queries got from the last graph is still worth knowing.
_CEILING_QUERIES = 128
_CEILING_4BIT, _READS_4BIT = 0.998, 2.0  # 4-bit codes may take this many times the reads of 8-bit ones.


def choose(
    space: Space, tuning: Tuning, vectors: Floats, rows: Ints, previous: Structure | None, cancelled: Callable[[], bool]
) -> Structure:
    """Build and calibrate a graph, or return the best exact structure where no graph would serve better."""
    exact = choose_exact(space, tuning, vectors, rows, cancelled)
    table, is_asked_for = none_hidden(vectors), tuning.algorithm == "hnsw"
    if not can_be_quantized(space):
        return _because(exact, f"A graph would gain nothing under {space.metric}")
    if len(rows) < _FEWEST_POINTS or (exact.query_seconds < _FASTEST_WALK and not is_asked_for):
        return _because(exact, "An exact answer is as quick as any graph's here")
    ordered, inherited, calibration_nodes, deleted_share = _order(rows, previous)
    scan = QuantizedScan.build(space, vectors, ordered, with_4bit=True)
    codes, ceiling = _codes_to_walk(scan, calibration_nodes, table)
    if ceiling < (1 + tuning.recall) / 2:
        return _because(exact, f"A graph's codes blur these points, and would cap its recall at {ceiling:.3f}")
    walks = Walks(scan, build_graph(scan.codes8, codes, tuning, inherited, cancelled))
    walks.warm()  # Or compiling would be timed.
    samples = {}
    for k in USUAL_KS:
        if cancelled():
            raise BuildCancelledError
        if 2 * k <= len(rows):
            samples[k] = probe_stored(walks, calibration_nodes, table, k, tuning.recall)
    _, recall, seconds = calibration = calibrate(walks, table, samples[10], 10, tuning.recall)
    if seconds == math.inf:
        return _because(exact, f"A graph did not reach a recall of {tuning.recall:g}")
    figures = (
        f"On {len(rows):,} points a graph finds {recall:.1%} of the 10 nearest in {microseconds(seconds)}, "
        f"and an exact search takes {microseconds(exact.query_seconds)}"
    )
    if seconds >= exact.query_seconds and not is_asked_for:
        return _because(exact, figures)
    reason = f"{figures}. A request is scanned exactly whenever that is cheaper, or its queries are of a new kind."
    hnsw = Hnsw(scan, walks.graph, calibration_nodes, tuning.recall, deleted_share, calibration, samples, reason)
    if isinstance(previous, Hnsw) and previous.recall == tuning.recall:
        hnsw.log = previous.log
        if inherited and _changed_share(inherited, len(rows)) < _LITTLE_CHANGE:
            hnsw.inherited = {stream: steering.evidence.kinds for stream, steering in previous.steerings.copy().items()}
    return hnsw


def _changed_share(inherited: Inherited, count: int) -> float:
    kept = np.count_nonzero(inherited.new_nodes >= 0)
    return float(count + len(inherited.new_nodes) - 2 * kept) / count


def _because(exact: Structure, reason: str) -> Structure:
    """Put the reason for having no graph in front of an exact structure's own."""
    exact.plan = replace(exact.plan, reason=f"{reason}. {exact.plan.reason}")
    return exact


def _order(rows: Ints, previous: Structure | None) -> tuple[Ints, Inherited | None, Mask, float]:
    """The rows in the order of their nodes: those of a graph that is worth growing, then the rest at random.

    Also returns the inherited links, the nodes to calibrate on, and the share deleted since a fresh build.
    """
    random = np.random.default_rng(len(rows))
    if isinstance(previous, Hnsw):
        stays = np.isin(previous.scan.rows, rows)
        if (deleted_share := previous.deleted_share + 1 - float(stays.mean())) < _MOST_DELETED_SHARE:
            kept = previous.scan.rows[stays]
            inherited = Inherited(previous.graph.links, np.where(stays, stays.cumsum() - 1, -1))
            new = random.permutation(rows[~np.isin(rows, kept)])
            calibration_nodes = np.concatenate([previous.calibration_nodes[stays], last_inserted(len(new))])
            return np.concatenate([kept, new]), inherited, calibration_nodes, deleted_share * len(kept) / len(rows)
    return random.permutation(rows), None, last_inserted(len(rows)), 0.0


def _codes_to_walk(scan: QuantizedScan, calibration_nodes: Mask, table: VisibleRows) -> tuple[QuantizedVectors, float]:
    """The smallest codes that tell near from far, and the recall of a walk that saw every point by them."""
    queries = StoredQueries(scan, calibration_nodes, table, 11, _CEILING_QUERIES)
    scan.search(truth := queries.batch(queries.nodes, 11))  # Ten neighbours, and the point itself.
    numbers = np.arange(len(queries.nodes))

    def measure(codes: QuantizedVectors) -> tuple[float, int]:
        reads = scan.scan(batch := queries.batch(queries.nodes, 11), numbers, codes, likely_share(scan.space))
        found, true = (each.collector.distances.reshape(-1, 11) for each in (batch, truth))
        return float((found <= true[:, -1:])[:, 1:].mean()), reads

    ceiling8, reads8 = measure(scan.codes8)
    if scan.codes4:
        ceiling, reads = measure(scan.codes4)
        if ceiling >= _CEILING_4BIT and reads <= _READS_4BIT * reads8:
            return scan.codes4, ceiling
    return scan.codes8, ceiling8
