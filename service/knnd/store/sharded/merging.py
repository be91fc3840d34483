"""Putting the shards' answers together."""

from collections.abc import Sequence

import numpy as np

from knnd.kernels.topk.merging import merge_lists
from knnd.search.batch import offsets_of
from knnd.store.points import Points
from knnd.store.protocol import Found


def merged(parts: Sequence[Found], k: int | None) -> Found:
    """One answer from each shard's answer to the same queries: by distance, and equal distances by age."""
    bounds, first = np.empty((len(parts[0].offsets), len(parts)), np.int64), 0
    for shard, part in enumerate(parts):
        bounds[:, shard] = part.offsets + first
        first += len(part.distances)
    counts = (bounds[1:] - bounds[:-1]).sum(axis=1)
    offsets = offsets_of(counts if k is None else np.minimum(counts, k))
    distances = np.concatenate([part.distances for part in parts])
    points = Points.concatenate([part.points for part in parts])
    chosen = np.empty(offsets[-1], np.int64)
    merge_lists(bounds[:-1].copy(), bounds[1:], distances, points.ages, offsets, chosen)
    return Found(offsets, distances.take(chosen), points.take(chosen), all(part.exact for part in parts))


def joined(answers: Sequence[Found]) -> Found:
    """The answer to all their queries, in order."""
    if len(answers) == 1:
        return answers[0]
    return Found(
        offsets_of(np.concatenate([np.diff(answer.offsets) for answer in answers])),
        np.concatenate([answer.distances for answer in answers]),
        Points.concatenate([answer.points for answer in answers]),
        all(answer.exact for answer in answers),
    )
