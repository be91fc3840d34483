import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnd.engine.answers import Grouped
from knnd.model import operations, packed
from knnd.model.searches import BatchQuery
from knnd.server.json import json_stream
from knnd.store.points import Field
from knnd.store.texts import Texts


def written(value, packed=False):
    reply = json_stream.reply(operations.QUERY_BATCH, BatchQuery(packed=packed), {"value": value}, "a", False)
    return json.loads(reply.body + b"".join(reply.rest or ()))["value"]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 5), max_size=8), st.sampled_from([1, 64, 1 << 20]))
def test_columns_are_written_alike_in_slices_of_any_size(counts, slice_bytes):
    offsets = np.cumsum([0, *counts])
    matrix = np.arange(2.0 * offsets[-1]).reshape(-1, 2)
    strings = [f'{i}",]\\' for i in range(offsets[-1])]
    objects = [{"a": [text, {}]} for text in strings]
    metadata = Texts.of([json.dumps(item).encode() for item in objects])
    sources = [
        (matrix, matrix.tolist()),
        (matrix[:, 0], matrix[:, 0].tolist()),
        (Texts.of([text.encode() for text in strings]), strings),
        (Field(np.arange(len(objects)), metadata, np.zeros(len(objects))), objects),
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "FEW_BYTES", slice_bytes)
        for source, entries in sources:
            assert written(source) == entries
            assert written(Grouped(source, offsets)) == [entries[a:b] for a, b in pairwise(offsets)]
        assert written(matrix, packed=True) == packed.pack(matrix)
