"""The exact scan: quantised vectors rule out nearly every point, and the few candidates left are reranked.

This is the filter-and-refine search of the VA-file (Weber, Schek and Blott, 1998), with bounds from `codes`.
"""

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, keep_loops_rolled, kernel
from knnd.kernels.distance.metrics import DOT, prepare_query
from knnd.kernels.quantized.byte_products import (
    GROUP,
    group_column,
)
from knnd.kernels.quantized.codes import (
    ERROR,
    QuantizedVectors,
    prefetch_code,
    query_of,
    scores_of,
)
from knnd.kernels.quantized.shortlists import (
    AHEAD,
    CEILING,
    PADDING,
    SLOPE,
    Panels,
    Scan,
    Scanned,
    Shortlists,
    add_candidate,
    flush_list,
)
from knnd.kernels.quantized.tiles import scan_in_tiles
from knnd.kernels.rerank import Reranker
from knnd.kernels.topk.ranking import first_lanes


@kernel
def scan_quantized(
    scanned: Scanned, queries: QuantizedVectors, lists: Shortlists, panels: Panels, reranker: Reranker
) -> int:
    """Search all allowed points for each query. Returns how many rows had to be read in full."""
    keep_loops_rolled()
    scan, count = Scan(scanned, queries, lists, panels, reranker), len(queries.values)
    for index in range(count):
        lists.counts[index] = 0
        if len(lists.factors):
            lists.factors[index] = prepare_query(reranker.metric, reranker.queries[reranker.numbers[index]]).factor
        flush_list(scan, index)
    read = scan_in_tiles(scan) if len(panels.words) else _scan_in_groups(scan)
    for index in range(count):
        read += flush_list(scan, index)
    return read


@inline
def _scan_in_groups(scan: Scan) -> int:
    """The scan for few queries: each in turn meets GROUP points at a time."""
    codes, _, _, _, nodes, units = scan.scanned
    count, tests, read = len(nodes) - PADDING, scan.lists.tests, 0
    for at in range(0, count, GROUP):
        for ahead in range(GROUP):
            prefetch_code(codes, nodes[at + AHEAD + ahead])
        errors, present = group_column(codes.terms, nodes, at, ERROR), first_lanes(min(count - at, GROUP))
        for index in range(len(scan.queries.values)):
            scores = scores_of(codes, nodes, at, query_of(scan.queries, index, units.kind == DOT))
            near = ~simd.bits(scores - errors * tests[index, SLOPE] > tests[index, CEILING]) & present
            while near:
                lane = simd.lowest_bit(near)
                near &= near - 1
                read += add_candidate(scan, index, nodes[at + lane], simd.lane(scores, lane))
    return read
