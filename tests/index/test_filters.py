import operator
import random
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnd.errors import InvalidInputError
from knnd.search.space import Space
from knnd.store import metadata
from knnd.store.filters.on_values import HasNumber, HasValue
from knnd.store.filters.parser import parse_filter
from knnd.store.memory.table import Table
from knnd.store.points import Columns, Points

pytestmark = pytest.mark.kernels

COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def table_of(objects):
    table = Table(Space(1))
    table.append(Points(np.arange(len(objects)), np.zeros((len(objects), 1)), metadata.encode(objects)))
    return table


def matching(where, objects):
    return np.flatnonzero(where.mask(table_of(objects), 0, len(objects))).tolist()


MISSING, BEHIND_A_LIST = object(), object()


def reached(item, path, in_list=False):
    """The values at a path without numeric steps. Of a list at its end, also the elements."""
    found, leads_on = [], False
    for key, value in item.items():
        rest = path[len(key) + 1 :]
        if key == path:
            found += [value, *(value if isinstance(value, list) else [])]
        elif path.startswith(key + ".") and isinstance(value, dict):
            found += reached(value, rest, in_list)
        elif path.startswith(key + ".") and isinstance(value, list):
            found += [
                BEHIND_A_LIST,
                *(v for inner in value if isinstance(inner, dict) for v in reached(inner, rest, True)),
            ]
        else:
            continue
        leads_on = True
    return [MISSING] if in_list and not leads_on else found


def kind(value):
    return float if type(value) is int else type(value)


def holds(values, name, operand):
    if name in COMPARISONS:
        return any(kind(value) is kind(operand) and COMPARISONS[name](value, operand) for value in values)
    if name == "$exists":
        return any(value not in (MISSING, BEHIND_A_LIST) for value in values) == operand
    values = [None if value is MISSING else value for value in values or [MISSING]]
    listed = operand if name in ("$in", "$nin") else [operand]
    found = any(kind(value) is kind(other) and value == other for value in values for other in listed)
    return found == (name in ("$eq", "$in"))


def matches(document, item):
    ((key, value),) = document.items()
    if key == "$not":
        return not matches(value, item)
    if key in ("$and", "$or"):
        return (all if key == "$and" else any)(matches(part, item) for part in value)
    return all(holds(reached(item, key), name, operand) for name, operand in value.items())


ordered = st.sampled_from(
    [0, -0.0, 1, 1.0, -2.5, 2**53, 2**53 + 1, 2.0**53, "1", "", "a", "a\n", 'a"', "a]", "é", "\\"]
)
scalars = ordered | st.sampled_from([None, True, False])
keys = st.sampled_from(["a", "b", "a.b", 'q"'])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=5)
conditions = st.one_of(
    st.dictionaries(st.sampled_from(sorted(COMPARISONS)), ordered, min_size=1, max_size=2),
    st.dictionaries(st.sampled_from(["$eq", "$ne"]), scalars, min_size=1, max_size=1),
    st.dictionaries(st.sampled_from(["$in", "$nin"]), st.lists(scalars, max_size=4), min_size=1, max_size=1),
    st.fixed_dictionaries({"$exists": st.booleans()}),
)
documents = st.recursive(
    st.dictionaries(keys | st.just("a.b.a"), conditions, min_size=1, max_size=1),
    lambda inner: (
        st.fixed_dictionaries({"$not": inner})
        | st.dictionaries(st.sampled_from(["$and", "$or"]), st.lists(inner, min_size=1), min_size=1, max_size=1)
    ),
    max_leaves=3,
)


@settings(deadline=None, derandomize=True, max_examples=150)
@given(st.lists(st.dictionaries(keys, values), min_size=4, max_size=10), st.lists(documents, min_size=4, max_size=8))
def test_filters_match_a_plain_reading_of_the_rules(objects, filters):
    for document in filters:
        assert matching(parse_filter(document), objects) == [
            i for i, item in enumerate(objects) if matches(document, item)
        ]


def test_one_equals_one_point_zero_but_not_true_or_text():
    objects = [{"a": 1}, {"a": 1.0}, {"a": True}, {"a": "1"}, {"a": [3, 1]}, {}]
    assert matching(parse_filter({"a": 1}), objects) == [0, 1, 4]
    assert matching(parse_filter({"a": True}), objects) == [2]
    assert matching(parse_filter({"a": {"$not": {"$lte": 1}}}), objects) == [2, 3, 5]
    assert parse_filter({"a": 1}) != parse_filter({"a": True})


@pytest.mark.parametrize(
    ("document", "objects", "expected"),
    [
        ({"x": {"$ne": None}}, [{"x": 1}, {"x": None}, {}, {"x": []}, {"x": [None]}], [0, 3]),
        ({"x": {"$in": [None, 2]}}, [{"x": 1}, {"x": None}, {}, {"x": 2}], [1, 2, 3]),
        ({"a.b": None}, [{"a": [{"b": 1}, {}]}, {"a": [{"b": 1}]}, {"a": 1}, {"a": []}, {"a": [1]}], [0, 2]),
        ({"t.0": "a"}, [{"t": ["a", "b"]}, {"t": ["b", "a"]}, {"t": {"0": "a"}}, {"t": [{"0": "a"}]}], [0, 2, 3]),
        ({"t.11.x": 1}, [{"t": [0] * 11 + [{"x": 1}]}, {"t": [0, {"x": 1}]}], [0]),
        ({"t": "a"}, [{"t": [["a"]]}, {"t": ["a"]}], [1]),
        ({"t.x": 1}, [{"t": [[{"x": 1}]]}, {"t": [{"x": [1]}]}], [1]),
    ],
)
def test_nulls_positions_and_nested_lists(document, objects, expected):
    assert matching(parse_filter(document), objects) == expected


def test_a_path_that_reaches_the_deepest_values_in_many_ways():
    item = list(range(300))
    for _ in range(7):
        item = [{"0": item}]
    assert matching(parse_filter({"a" + ".0" * 10: 299}), [{"a": 299}, {"a": item}]) == [1]


NOON = [
    "2024-03-01T12:00:00",
    "2024-03-01 12:00:00.000",
    "2024-03-01t12:00z",
    "2024-03-01T12",
    "2024-03-01T07:00:00,0-05:00",
    "2024-03-01 17:30:00 +0530",
    "2024-02-29T23:00-13",
    "20240301T120000Z",
    "2024-W09-5T12:00",
    "2024-02-29T24:00:00-12:00",
    "2024-03-01T11:59:60Z",
]


@pytest.mark.parametrize("noon", NOON)
def test_an_instant_is_the_same_in_any_spelling(noon):
    times = ["2024-03-01T12:59:59.999999999+01:00", "2024-03-01T11:00:00.000000001-01:00", "2024-03-01", *NOON]
    objects, same = [{"t": time} for time in times], list(range(3, len(times)))
    expected = {"$eq": same, "$ne": [0, 1, 2], "$lt": [0, 2], "$gt": [1], "$lte": [0, 2, *same], "$gte": [1, *same]}
    assert {name: matching(parse_filter({"t": {name: noon}}), objects) for name in expected} == expected
    assert matching(parse_filter({"t": {"$in": ["x", noon, "2024-03-01T00:00Z"]}}), objects) == [2, *same]


def test_instants_agree_with_the_standard_library():
    rng = random.Random(0)
    times = [datetime(2, 1, 1, tzinfo=UTC) + timedelta(days=rng.uniform(0, 3_650_000)) for _ in range(100)]
    local = [time.astimezone(timezone(timedelta(minutes=rng.randrange(-1439, 1440)))) for time in times]
    table = table_of([{"t": time.isoformat()} for time in local])
    for time in times:
        for spelling in (time.isoformat(), "{:04}-W{:02}-{}T".format(*time.isocalendar()) + time.time().isoformat()):
            for name in ("$lt", "$lte"):
                mask = parse_filter({"t": {name: spelling}}).mask(table, 0, len(times))
                assert mask.tolist() == [COMPARISONS[name](other, time) for other in times]


def test_text_that_is_no_instant_compares_as_text():
    texts = ["2023-02-29", "2023-02-28T25:00-23:00", "2023-03-01x", "2023-0301", "2023-03-01T", "2023-03", "soon"]
    objects = [{"t": text} for text in texts]
    assert matching(parse_filter({"t": "2023-03-01"}), objects) == []
    assert matching(parse_filter({"t": {"$gte": "2023-03-01"}}), objects) == [2, 3, 4, 6]


@pytest.mark.parametrize("city", ["Z\u00fcrich", "Zu\u0308rich"])
def test_composed_and_decomposed_text_match(city):
    forms = ["Z\u00fcrich", "Zu\u0308rich"]
    objects = [*({"c": form} for form in forms), {"c": forms[1:]}, {"c": "Zv"}, *({form: 1} for form in forms)]
    for condition in (city, {"$in": [city]}, {"$gte": city}, {"$gt": "Zv"}):
        assert matching(parse_filter({"c": condition}), objects) == [0, 1, 2]
    assert matching(parse_filter({"c": {"$lt": city}}), objects) == [3]
    assert matching(parse_filter({city: 1}), objects) == [4, 5]
    many = table_of([{"c": str(i)} for i in range(99)] + objects)
    assert parse_filter({"c": city}).mask(many, 0, 105).sum() == 3
    assert parse_filter({"c": city}).mask(many, 100, 101).all()
    assert many.take(np.array([99, 100]), Columns(fields=("c",)), 105).fields["c"].tolist() == forms


def test_an_accent_does_not_join_an_escape():
    objects = [{"c": "\n\u0303e\u0301"}]
    assert matching(parse_filter({"c": "\n\u0303\u00e9"}), objects) == [0]


def test_a_few_rows_of_a_field_with_many_values():
    table = table_of([{"n": i, "s": f"s{i}", "tags": list(range(i % 9))} for i in range(40_000)])
    where = parse_filter({"$or": [{"n": {"$lt": 39_996}}, {"s": "s39998"}], "tags": {"$exists": True}})
    assert where.mask(table, 39_995, 40_000).tolist() == [True, False, False, True, False]
    assert parse_filter({"tags": 7}).mask(table, 0, 40_000).sum() == 4444


def test_targets_are_scalars():
    objects = [{"y": 1}, {"y": "a"}, {"y": False}, {"y": None}, {"y": [1]}, {"y": {"z": 1}}, {}]
    assert matching(HasValue("y"), objects) == [0, 1, 2]
    assert matching(HasNumber("y"), objects) == [0]


def negated(times):
    return {"$not": negated(times - 1)} if times else {"a": 1}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"$and": []}, r"filter.\$and must be a list of at least one"),
        ({"$or": [{}]}, r"filter.\$or\[0\] must be an object with at least one"),
        ({"a": {}}, "at least one condition"),
        ({"$nor": [{"a": 1}]}, "is not known"),
        ({"a": {"b": 1}}, "dotted path"),
        ({"a": [1, 2]}, r"use \$in"),
        ({"a": {"$gt": True}}, "finite number or a string"),
        ({"a": float("nan")}, "finite number"),
        ({"a": 10**400}, "finite number"),
        ({"a": {"$in": 1}}, "must be a list"),
        ({"a": {"$exists": 1}}, "true or false"),
        (negated(16), "16 levels"),
        ({"$or": [{"a": 1}] * 1001}, "1000 conditions"),
        ({"a": {"$in": [1] * 100_001}}, "100000 values"),
    ],
)
def test_a_bad_filter_names_its_cause(document, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse_filter(document)
