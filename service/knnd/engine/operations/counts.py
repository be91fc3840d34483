"""Counting the points within a radius, without listing them."""

import numpy as np

from knnd.engine import inputs, records
from knnd.engine.answers import Answer
from knnd.engine.plans import Target
from knnd.errors import InvalidInputError
from knnd.kernels.distance.own import own_distances
from knnd.model.whole_index import Count
from knnd.resources import reservation
from knnd.store import reads
from knnd.store.points import Columns

_QUERY_BYTES = 64


def count(target: Target, request: Count) -> Answer:
    view, where = target.index.view, inputs.where(request.filter, target.index.view.state)
    if (request.vectors is None) + (request.records is None) + (request.ids is None) != 2:
        raise InvalidInputError("give either vectors or ids, or records")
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
