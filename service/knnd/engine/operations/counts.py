"""Counting the points within a radius, without listing them."""

import numpy as np

from knnd.engine import inputs, records
from knnd.engine.answers import Answer
from knnd.engine.plans import Target
from knnd.kernels.distance.own import own_distances
from knnd.model.whole_index import Count
from knnd.resources import reservation
from knnd.store import reads
from knnd.store.points import Columns

_QUERY_BYTES = 64


def count(target: Target, request: Count) -> Answer:
    view = target.index.view
    where = inputs.where(request.filter, view.state)
    records.check_one_kind_of_queries(request)
    ids = None if request.ids is None else inputs.ids(request.ids, view.state)
    given = records.checked_vectors_of(request, view.state, view.space) if ids is None else ids
    radius = inputs.radii(request.radius, len(given))
    reservation.hold(len(given) * (_QUERY_BYTES + 2 * 8 * view.space.dimension))
    if ids is None:
        return {"counts": view.count_within(np.asarray(given), radius, where)}
    vectors, distances = view.space.checked(reads.stored(view, ids, Columns(vectors=True)).vectors), np.empty(len(ids))
    own_distances(view.space.kernel_metric, vectors, distances)
    counted_itself = (distances <= radius) & (where is None or view.get(ids, Columns(), where)[0])
    return {"counts": view.count_within(vectors, radius, where) - counted_itself}
