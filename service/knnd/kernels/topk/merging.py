"""Merging the neighbour lists of several shards under the tie rule."""

from knnd.kernels.compiler.jit import kernel
from knnd.model.arrays import Floats, Ints


@kernel
def merge_lists(starts: Ints, stops: Ints, distances: Floats, ages: Ints, offsets: Ints, chosen: Ints) -> None:
    """Fill chosen[offsets[q]:offsets[q + 1]] with the positions of query q's best entries, by distance, then age.

    Shard s has the sorted entries starts[q, s]:stops[q, s] for it, and together they have enough. Uses up `starts`.
    """
    for query in range(len(starts)):
        heads, ends = starts[query], stops[query]
        for place in range(offsets[query], offsets[query + 1]):
            best = winner = -1
            for shard in range(len(heads)):
                entry = heads[shard]
                if entry < ends[shard] and (
                    best < 0
                    or distances[entry] < distances[best]
                    or (distances[entry] == distances[best] and ages[entry] < ages[best])
                ):
                    best, winner = entry, shard
            chosen[place] = best
            heads[winner] += 1
