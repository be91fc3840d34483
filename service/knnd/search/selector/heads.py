"""Deciding whether a quantised scan should have heads, how long, and for how many neighbours.

The points' principal axes are fitted to one sample. Another tells the share of pairs that would survive heads of each
length. Costs are counted in coordinates of a tile, for each pair of a point and a query.
"""

from dataclasses import replace

import numpy as np

from knnd.kernels.quantized.byte_products import ZERO_8BIT
from knnd.kernels.quantized.codes import SCALE
from knnd.kernels.quantized.heads import HEAD_STEP
from knnd.model.arrays import Floats, Ints
from knnd.search.batch import search_on_this_thread
from knnd.search.protocol import Structure, none_hidden
from knnd.search.quantized.heads import Heads, Projection
from knnd.search.quantized.scan import QuantizedScan

_FEWEST_POINTS, _DIMENSIONS = 16_384, range(64, 4_097)
_MOST_AXES = 384
_FITTED, _TESTED, _QUERIES = 4_096, 1_024, 32
_KS = np.array([16, 32, 64, 128, 256, 512, 1_024])
_USUAL_RANK = 2  # A scan's bound is mostly the distance of a neighbour whose rank is this times k.
_USUAL_ERRORS = 0.03  # Of a pair of heads.
_SURVIVOR_COST, _SURVIVOR_COST_PER_DIMENSION, _PROJECTION_COST = 100, 3, 8
_CLEARLY = 0.95


def with_heads(scan: Structure, vectors: Floats) -> Structure:
    """The same structure, with heads if it is a quantised scan whose batches they make faster. Its rows ascend."""
    if not isinstance(scan, QuantizedScan) or scan.space.metric == "dot":
        return scan
    if scan.count < _FEWEST_POINTS or (dimension := scan.space.dimension) not in _DIMENSIONS:
        return scan
    sample = np.random.default_rng(0).choice(scan.count, _FITTED + _TESTED + _QUERIES, replace=False)
    queries, tested, fitted = np.split(sample, [_QUERIES, _QUERIES + _TESTED])
    axes = _principal_axes(_decoded(scan, fitted))
    widths = np.arange(HEAD_STEP, axes.shape[1], HEAD_STEP)
    shares = _surviving_shares(
        _decoded(scan, tested), _decoded(scan, queries), axes, widths, _bounds(scan, vectors, queries)
    )
    costs = shares * (_SURVIVOR_COST + _SURVIVOR_COST_PER_DIMENSION * dimension)
    costs += widths[:, None] * (1 + _PROJECTION_COST * dimension / scan.count)
    best = costs[:, 0].argmin()
    if not len(ks := _KS[costs[best] < _CLEARLY * dimension]):
        return scan
    projection = Projection.onto(scan.space, scan.quantizer, _evened(axes[:, : widths[best] - 1]))
    heads = Heads.build(projection, vectors, scan.rows.astype(np.int64), int(ks[-1]))
    reason = f"{scan.plan.reason} A batch first compares heads of {widths[best]} numbers."
    return replace(scan, heads=heads, plan=replace(scan.plan, reason=reason))


def _decoded(scan: QuantizedScan, nodes: Ints) -> Floats:
    """Those nodes' vectors as their codes have them: centred, scaled, and zero if they were too long."""
    vectors: Floats = scan.codes8.values[nodes, : scan.space.dimension].astype(np.float32)
    vectors -= ZERO_8BIT
    vectors *= scan.codes8.terms[nodes, SCALE][..., None]
    return vectors


def _principal_axes(sample: Floats) -> Floats:
    """Columns, the most important first, by one step of subspace iteration (Halko, Martinsson and Tropp, 2011)."""
    sample /= np.maximum(np.linalg.norm(sample, axis=1, keepdims=True), 1e-6)  # So that no outlier takes an axis.
    basis = np.linalg.qr(sample.T @ (sample @ sample[:_MOST_AXES].T)).Q
    coordinates = sample @ basis
    axes: Floats = basis @ np.linalg.eigh(coordinates.T @ coordinates).eigenvectors[:, ::-1]
    return axes


def _bounds(scan: QuantizedScan, vectors: Floats, queries: Ints) -> Floats:
    """The usual bound of each of those nodes as a query, for each of _KS, in the units of the codes."""
    ranks = _USUAL_RANK * _KS
    found = search_on_this_thread(scan.space, none_hidden(vectors), scan, vectors[scan.rows[queries]], int(ranks[-1]))
    neighbors = scan.rows.searchsorted(found.rows.reshape(len(queries), -1)[:, ranks - 1])
    bounds: Floats = np.linalg.norm(_decoded(scan, neighbors) - _decoded(scan, queries[:, None]), axis=2)
    return bounds


def _surviving_shares(points: Floats, queries: Floats, axes: Floats, widths: Ints, bounds: Floats) -> Floats:
    """The share of the pairs whose heads are within the query's bound: a row for each width, a column for each k."""
    vectors, limits, shares = np.concatenate([points, queries]), (bounds + _USUAL_ERRORS) ** 2, []
    coordinates, squares = vectors @ axes, np.square(vectors).sum(axis=1)
    for width in widths:
        heads = coordinates[:, :width].copy()
        heads[:, -1] = np.sqrt(np.maximum(squares - np.square(heads[:, :-1]).sum(axis=1), 0))
        count = len(points)
        gaps = squares[:count, None] + squares[count:] - 2 * heads[:count] @ heads[count:].T
        shares.append((gaps[:, :, None] <= limits).mean(axis=(0, 1)))
    return np.array(shares)


def _evened(axes: Floats) -> Floats:
    """Orthonormal float64 axes of the same subspace, turned at random so that none sets the heads' scale alone."""
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((axes.shape[1],) * 2)).Q
    return np.linalg.qr(axes @ turn).Q
