import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knnd.algorithms.space import Space
from knnd.errors import InvalidInputError
from knnd.index import metadata
from knnd.index.conditions import HasNumber, HasValue
from knnd.index.filters import parse_filter
from knnd.index.points import Points
from knnd.index.table import Table

COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def table_of(objects):
    table = Table(Space(1))
    table.append(Points(np.arange(len(objects)), np.zeros((len(objects), 1)), metadata.encode(objects)))
    return table


def matching(where, objects):
    return np.flatnonzero(where.mask(table_of(objects), 0, len(objects))).tolist()


def reached(value, path):
    """A path of None is used up."""
    found = [value] if path is None else []
    if isinstance(value, list):
        found += [item for element in value for item in reached(element, path)]
    elif isinstance(value, dict) and path is not None:
        for key, inner in value.items():
            if key == path:
                found += reached(inner, None)
            elif path.startswith(key + "."):
                found += reached(inner, path[len(key) + 1 :])
    return found


def kind(value):
    return float if type(value) is int else type(value)


def holds(values, name, operand):
    if name in COMPARISONS:
        return any(kind(value) is kind(operand) and COMPARISONS[name](value, operand) for value in values)
    if name == "$exists":
        return bool(values) == operand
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
