"""Parsing in slices must agree with parsing at once, on good and on broken JSON."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from knnd.errors import InvalidInputError
from knnd.server.json import json_parse

texts = st.text('ab,:"\\[]{}é', max_size=6) | st.builds(
    str.__add__, st.sampled_from(["A" * 63, "A" * 200]), st.text('"\\A')
)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 99) | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts | st.just("data"), inner, max_size=3),
    max_leaves=12,
)
bodies = st.builds(
    json.dumps,
    st.dictionaries(st.sampled_from(["vectors", "ids", "metadata", "k"]), values | st.lists(values, max_size=6)),
    indent=st.sampled_from([None, 1]),
)


@pytest.fixture(autouse=True, scope="module")
def tiny_slices():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_parse, "SLICE_BYTES", 4)
        yield


def whole(value):
    if isinstance(value, json_parse.LongList):
        return [element for part in value.converted(list) for element in part]
    if isinstance(value, memoryview):
        return value.tobytes().decode()
    return {name: whole(inner) for name, inner in value.items()} if isinstance(value, dict) else value


@settings(max_examples=150, deadline=None, derandomize=True)
@given(bodies)
def test_slices_add_up_to_the_whole(body):
    assert whole(json_parse.parse(body.encode())) == json.loads(body)


@st.composite
def damaged(draw):
    body = draw(bodies)
    at = draw(st.integers(0, len(body)))
    return body[:at] + draw(st.text(',:"\\[]{} ', max_size=1)) + body[at + draw(st.integers(0, 1)) :]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(damaged())
@example('{"ids": [1, 22222,]}')
@example('{"ids": [      ,1]}')
@example('{"ids": [1, 2, 3}}')
@example('{"ids": [1, 2, 3],}')
@example('{"ids": [1, 2, 3]} 1')
@example('{"ids": {"data": "AAAAAA" "A"}}')
@example('{"ids": {"data": "AAAAAA}}')
def test_damaged_json_is_refused_unless_it_is_still_json(body):
    try:
        expected = json.loads(body)
    except ValueError:
        with pytest.raises(InvalidInputError):
            whole(json_parse.parse(body.encode()))
    else:
        assert whole(json_parse.parse(body.encode())) == expected
