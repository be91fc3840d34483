from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from knnd.model.settings import Settings
from knnd.store import change_batching
from knnd.store.points import Points
from knnd.store.protocol import Change, State
from knnd.store.texts import Texts

some_ids = st.none() | st.lists(st.integers(0, 8), min_size=1, unique=True).map(np.array)


def effect(changes):
    points = dict.fromkeys(range(4), -1)
    for change in changes:
        if change.clear:
            points.clear()
        for ids in change_batching.ids_of(change):
            points = {key: value for key, value in points.items() if key not in ids}
        if written := change.written:
            assert len(set(written.ids)) == len(written)
            points.update(zip(written.ids, written.vectors[:, 0], strict=True))
    return list(points.items()), changes[-1].state


@settings(deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 9), some_ids, some_ids), min_size=1, max_size=30), st.sampled_from([1, 65_536])
)
def test_runs_have_the_effect_of_their_changes(steps, dimension):
    first = state = State(Settings(name="points", dimension=dimension))
    changes = []
    for number, (kind, deleted, ids) in enumerate(steps):
        state = replace(state, sequence=number + 1, settings=state.settings if kind else state.settings.model_copy())
        written = None if ids is None else Points(ids, np.full((len(ids), 1), number), Texts.blank(len(ids)))
        changes.append(Change(state, kind == 1, deleted, written))
    assert effect(list(change_batching.in_runs(iter(changes), first))) == effect(changes)
