import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnd.errors import InvalidInputError
from knnd.store import metadata


def nested(levels):
    return {"a": nested(levels - 1)} if levels > 1 else {"a": "[[{"}


def test_metadata_reads_back_as_written():
    objects = [{"a": 'x"},\\', "b": [1, 2.5, {"c": None}], "é": 2**63}, None, {}, nested(16)] * 1500
    assert metadata.encode(objects).parsed() == [item or {} for item in objects]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"a": [float("nan")]}, "not finite"),
        ({"a": 2**64}, "beyond 64 bits"),
        ({"a": "\ud800"}, "not Unicode"),
        (nested(17), "16 levels"),
        ({"a": "x" * 65_536}, "the limit is 65536"),
    ],
)
def test_bad_metadata_is_refused_by_position(bad, cause):
    with pytest.raises(InvalidInputError, match=rf"metadata\[5000\] .*{cause}"):
        metadata.encode([{"fine": None}] * 5000 + [bad])


def test_labels_change_only_the_label():
    texts = metadata.encode([{"label": "old", "year": 1}, None])
    assert metadata.with_labels(texts, [None, 2]).parsed() == [{"label": None, "year": 1}, {"label": 2}]


def test_merge_patch_removes_nulls_and_merges_objects():
    old = {"a": {"b": 1, "c": 2}, "d": 3, "e": [1]}
    patch = {"a": {"b": None}, "d": {"x": None, "y": 1}, "e": [None], "f": None}
    merged = metadata.merged(metadata.encode([old]), metadata.encode([patch]))
    assert merged.parsed() == [{"a": {"c": 2}, "d": {"y": 1}, "e": [None]}]


def merge_patch(old, patch):
    """RFC 7386, plainly."""
    merged = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value) if isinstance(value, dict) else value
    return merged


texts = st.sampled_from(["", "a", "aa", "n", "é", '"', "\\", "a,", "{", "}", '":'])
values = st.recursive(
    st.none() | st.integers(-1, 1) | texts, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8
)
objects = st.dictionaries(texts, values)


@pytest.mark.kernels
@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(objects, objects), min_size=1, max_size=3), st.booleans())
def test_merging_gives_the_very_bytes_of_the_plain_way(pairs, is_shared):
    olds, patches = zip(*pairs, strict=True)
    expected = [merge_patch(old, patches[0] if is_shared else patch) for old, patch in pairs]
    merged = metadata.merged(metadata.encode(olds), metadata.encode(patches[:1] if is_shared else patches))
    assert merged.to_bytes() == metadata.encode(expected).to_bytes()


@pytest.mark.kernels
def test_merging_at_the_limits():
    wide, other = ({f"{number}{mark}": 0 for number in range(6_000)} for mark in "ab")
    deep = metadata.encode([nested(16), wide])
    assert metadata.merged(deep, deep).parsed() == [nested(16), wide]
    with pytest.raises(InvalidInputError, match=r"metadata\[1\] .*the limit is 65536"):
        metadata.merged(deep, metadata.encode([{}, other]))
