"""Labels as class numbers. Sorting all labels can take longer than the rest of a fit, so most are counted or hashed."""

import numpy as np
import pyarrow as pa

from knnd.model.arrays import Array, Ints

_WORTH_HASHING = 500  # Labels.


def numbered(labels: Array) -> tuple[Array, Ints]:
    """The sorted classes, and each label's place among them."""
    if labels.dtype.kind == "i" and labels.min() >= 0 and labels.max() < len(labels):
        is_used = np.bincount(labels) > 0
        return is_used.nonzero()[0].astype(labels.dtype), (is_used.cumsum() - 1)[labels]
    if labels.dtype.kind == "U" and len(labels) > _WORTH_HASHING:
        memory = pa.py_buffer(np.ascontiguousarray(labels))
        coded = pa.Array.from_buffers(pa.binary(labels.itemsize), len(labels), [None, memory]).dictionary_encode()
        distinct = np.frombuffer(coded.dictionary.buffers()[1], labels.dtype, len(coded.dictionary))
        classes, places = np.unique(distinct, return_inverse=True)
        return classes, places.take(coded.indices.to_numpy())
    if labels.dtype.kind == "O":
        values = labels.tolist()
        numbers = {label: number for number, label in enumerate(sorted(set(values)))}
        return np.array(list(numbers), object), np.fromiter(map(numbers.__getitem__, values), np.int64, len(values))
    classes = np.unique(labels)
    return classes, classes.searchsorted(labels)
