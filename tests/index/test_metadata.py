import pytest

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
    assert metadata.merge_patch(old, patch) == {"a": {"c": 2}, "d": {"y": 1}, "e": [None]}
