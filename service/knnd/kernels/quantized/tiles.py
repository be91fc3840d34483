"""The quantised scan for many queries, as a matrix product: TILE points meet LANES queries at a time.

Tiles multiply the heads, if there are any, and only the pairs that survive those need their full codes. What follows a
tile goes point by point, so that each point's codes, and its vector, are fetched once for all queries.
"""

import numpy as np

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, inner, keep_loops_rolled, keep_out_of_line
from knnd.kernels.distance.metrics import DOT, PreparedQuery
from knnd.kernels.distance.prepared import distance_from, widen
from knnd.kernels.quantized.byte_products import (
    GROUP,
    STRETCH,
    TILE,
    ZERO_8BIT,
    cancel_zero,
    group_pair,
    tile_products,
)
from knnd.kernels.quantized.codes import (
    BIAS,
    ERROR,
    SCALE,
    prefetch_code,
    query_of,
    scores_of,
)
from knnd.kernels.quantized.shortlists import (
    CEILING,
    PADDING,
    QUERY_BIAS,
    QUERY_FACTOR,
    SLOPE,
    Panels,
    Scan,
    add_candidate,
    flush_list,
)
from knnd.kernels.rerank import prefetch_row
from knnd.kernels.simd import LANES
from knnd.kernels.topk.collectors import is_hidden
from knnd.kernels.topk.ranking import first_lanes
from knnd.model.arrays import Floats


@inline
def scan_in_tiles(scan: Scan) -> int:
    """Go through all allowed points. Returns how many rows full lists caused to be read."""
    nodes, panels = scan.scanned.nodes, scan.panels
    count, read = len(nodes) - PADDING, 0
    _pack(panels)
    for at in range(0, count, TILE):
        _test_tile(scan, at)
        for place in range(min(TILE, count - at)):
            node, survivors = nodes[np.uint64(at + place)], _list_survivors(panels, place)
            if scan.scanned.has_heads and survivors:
                survivors = _test_codes(scan, node, survivors, panels.scores[place])
            if len(scan.lists.factors):
                read += _measure(scan, node, survivors) if survivors else 0
                continue
            for query in panels.survivors[:survivors]:
                read += add_candidate(scan, int(np.int64(query)), node, panels.scores[place, query])
    return read


@inner
def _test_tile(scan: Scan, at: int) -> None:
    """Fill the panels' `scores` and `near` for nodes[at : at + TILE], with no branch that depends on them."""
    keep_out_of_line()
    (codes, heads, has_heads, rows, nodes, units), panels, vectors = (
        scan.scanned,
        scan.panels,
        scan.reranker.table.vectors,
    )
    last, has_bias = len(panels.products) - TILE * LANES, np.float32(units.kind != DOT)
    ahead, count = 0, len(panels.words)
    for panel in range(count):
        while ahead * count < (panel + 1) * TILE:  # Spread out, as the CPU can wait for only so many lines at once.
            node, ahead = nodes[np.uint64(at + TILE + ahead)], ahead + 1
            prefetch_code(codes, node)
            if has_heads:
                prefetch_code(heads, node)
            if len(scan.lists.factors):
                prefetch_row(vectors, rows[node], vectors.shape[1])
        tile_products(heads.values, nodes, at, panels.words[panel], panels.starts[panel], panels.products)
        first, tests = panel * LANES, panels.tests[panel]
        present = first_lanes(len(panels.heads.values) - first)
        factors, biases = simd.load(tests, QUERY_FACTOR * LANES), simd.load(tests, QUERY_BIAS * LANES)
        slopes, ceilings = simd.load(tests, SLOPE * LANES), simd.load(tests, CEILING * LANES)
        for place in range(TILE):
            terms = simd.load_lanes(heads.terms, 4 * np.int64(nodes[np.uint64(at + place)]), 4)
            products = simd.convert(simd.load(panels.products, last + place * LANES), np.float32)
            offsets = biases + simd.lane(terms, BIAS) * has_bias
            scores = simd.multiply_add(products, factors * simd.lane(terms, SCALE), offsets)
            if not has_heads:
                simd.store(panels.scores, place * panels.scores.shape[1] + first, scores)
            is_far = simd.multiply_add(slopes, -simd.lane(terms, ERROR), scores) > ceilings
            panels.near[place, panel] = ~simd.bits(is_far) & present


@inline
def _list_survivors(panels: Panels, place: int) -> int:
    """Fill the panels' `survivors` for one point of the tile, and count them."""
    count = 0
    for first in range(0, panels.near.shape[1], 4):
        four = simd.load_lanes(panels.near, place * panels.near.shape[1] + first, 4)
        near = simd.lane(simd.reinterpret(four, np.int64), 0)
        stop = count + simd.count_bits(near)
        while True:  # Four at a time, and maybe too many, so that the CPU can foresee the branch.
            for at in range(4):
                panels.survivors[np.uint64(count + at)] = first * LANES + simd.lowest_bit(near)
                near &= near - 1
            count += 4
            if not near:
                break
        count = stop
    return count


@inline
def _test_codes(scan: Scan, node: int, count: int, kept_scores: Floats) -> int:
    """Keep only the survivors that also pass the node's full codes, with those scores. Returns how many are left."""
    tests, survivors, kept = scan.lists.tests, scan.panels.survivors, 0
    point = query_of(scan.scanned.codes, node, False)  # Scores are symmetric, except under dot, which has no heads.
    simd.store(survivors, count, simd.splat_lanes(survivors[0], GROUP))
    for at in range(0, count, GROUP):
        scores = scores_of(scan.queries, survivors, at, point)
        slopes, ceilings = group_pair(tests, survivors, at)
        near = ~simd.bits(scores - slopes * point.error > ceilings) & first_lanes(min(count - at, GROUP))
        while near:
            lane = simd.lowest_bit(near)
            near &= near - 1
            query = survivors[at + lane]
            survivors[kept], kept_scores[query], kept = query, simd.lane(scores, lane), kept + 1
    return kept


@inner
def _measure(scan: Scan, node: int, count: int) -> int:
    """Put a node on its survivors' lists at its exact distances. Returns how many rows full lists handed on."""
    keep_loops_rolled()
    keep_out_of_line()
    lists, reranker, row, read = scan.lists, scan.reranker, scan.scanned.rows[node], 0
    if is_hidden(reranker.table, row):
        return 0
    point = scan.panels.point
    widen(reranker.metric, reranker.table.vectors[row], point)
    for query in scan.panels.survivors[:count]:
        prepared = PreparedQuery(reranker.queries[reranker.numbers[query]], lists.factors[query])
        found, held = distance_from(reranker.metric, point, prepared), lists.counts[query]
        lists.lower_bounds[query, held], lists.rows[query, held] = found, row
        lists.counts[query] = held + (found <= lists.upper_bounds[query])
        if lists.counts[query] + LANES == lists.rows.shape[1]:
            read += flush_list(scan, int(np.int64(query)))
    return read


@inner
def _pack(panels: Panels) -> None:
    """Lay the queries' heads out in the panels, which start as zeros."""
    keep_loops_rolled()
    for index in range(len(panels.heads.values)):
        panel, lane = divmod(index, LANES)
        query = query_of(panels.heads, index, False)
        panels.tests[panel, QUERY_FACTOR, lane], panels.tests[panel, QUERY_BIAS, lane] = query.factor, query.bias
        for place in range(panels.words.shape[1]):
            four = simd.load_lanes(query.values, 4 * place, 4) - ZERO_8BIT
            word, stretch = simd.lane(simd.reinterpret(four, np.int32), 0), 4 * place // STRETCH
            panels.words[panel, place, lane] = word
            panels.starts[panel, stretch, lane] = cancel_zero(panels.starts[panel, stretch, lane], word)
