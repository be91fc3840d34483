import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from knnd.store.columns.hash_index import HashIndex, previous_duplicates
from knnd.store.points import id_order
from knnd.store.texts import Texts

seeded = settings(deadline=None, derandomize=True, max_examples=60)
strings = st.lists(st.text(max_size=6) | st.text('ab\0"\\', max_size=3), max_size=70)


def texts_of(values):
    return Texts.of([value.encode() for value in values])


@seeded
@given(strings, strings)
def test_texts_read_back_after_joining_and_slicing(first, second):
    joined = Texts.concatenate([texts_of(first), texts_of(second)])
    assert joined.tolist() == first + second
    assert joined.slice(len(first), len(joined)).tolist() == second


@seeded
@given(strings)
def test_texts_sort_by_code_point(values):
    texts = texts_of(values)
    assert texts.take(id_order(texts)).tolist() == sorted(values)


@seeded
@given(st.lists(st.lists(st.integers(-20, 20), max_size=50), max_size=6), st.booleans())
def test_a_reader_finds_the_newest_row_of_its_own_time(batches, as_text):
    def column(values):
        return texts_of([str(value) for value in values]) if as_text else np.array(values, np.int64)

    keys, written = HashIndex(as_text), []
    for batch in batches:
        keys.extend(column(batch))
        written += batch
    for count in range(0, len(written) + 1, 7):
        newest = {key: row for row, key in enumerate(written[:count])}
        assert keys.find(column(range(-21, 22)), count).tolist() == [newest.get(key, -1) for key in range(-21, 22)]


def test_previous_duplicates_point_at_the_last_repeat():
    assert previous_duplicates(np.array([7, 2**63 - 1, 7, -(2**63), 7])).tolist() == [-1, -1, 0, -1, 2]
