"""An evaluation that would mislead is refused, or says so."""

from collections import Counter

import numpy as np
import pytest
from sklearn import datasets

from knnd.errors import InvalidInputError

RANDOM = np.random.default_rng(0)


def line(count):
    return np.arange(count)[:, None]


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([0, 1], "classify"),
        ([-1, 1, 1, -1], "classify"),
        ([0, 0, 1, 1, 2], "classify"),
        ([200, 404, 500] * 5, "classify"),
        ([*range(10)] * 2, "classify"),
        (["a", "b", "a", 1.5], "classify"),
        ([True, False, True], "classify"),
        ([0.5, 1, 1], "regress"),
        ([*range(100_000, 262_000, 13_500)], "regress"),
        ([*range(100_000, 262_000, 13_500), 100_000, "n/a"], "regress"),
        ([float(n * n) for n in range(40)] * 2, "regress"),
        ([*range(18, 90)] * 10, None),
        ([*range(100)] * 2, None),
        ([*range(1_000, 900_000, 9_000)] * 10, None),
        ([10, 10, 20, 20, 30, 30], None),
    ],
)
def test_the_task_follows_the_labels(filled, labels, task):
    index = filled(line(len(labels)), labels)
    if task:
        assert index.evaluate(k=[1])["task"] == task
        return
    with pytest.raises(InvalidInputError, match="give task"):
        index.evaluate(apply=True)
    assert index.describe()["k"] == 5
    assert index.evaluate(k=[1], task="classify")["scoring"] == "accuracy"
    assert index.evaluate(k=[1], scoring="mae")["task"] == "regress"
    assert index.evaluate(k=[1], stratified=True)["task"] == "classify"


def test_diabetes_is_tuned_as_numbers(filled):
    answer = filled(*datasets.load_diabetes(return_X_y=True)).evaluate()
    assert (answer["task"], answer["baseline"]) == ("regress", 0)
    assert answer["best"]["score"] > 0.45


def test_every_target_is_scored(filled):
    index = filled(line(60), good=np.arange(60) * 2.5, noise=RANDOM.random(60))
    grid = {"k": [2], "weights": ["uniform"], "scale": ["none"]}
    answer = index.evaluate(target=["good", "noise"], **grid)
    alone = [index.evaluate(target=target, **grid)["best"]["score"] for target in ("good", "noise")]
    assert [each["score"] for each in answer["per_target"]] == alone
    assert answer["best"]["score"] == pytest.approx(np.mean(alone))
    assert any('"noise"' in note for note in answer["notes"])


@pytest.mark.parametrize(("stored", "held_out"), [([0, 1], "0"), (["0", "1"], 0), ([0, 1], True), ([False, True], 1)])
def test_held_out_labels_of_another_type(filled, stored, held_out):
    with pytest.raises(InvalidInputError, match=r"labels\[1\] is a .* stored labels are"):
        filled(line(2), stored).evaluate(vectors=line(2), labels=[stored[0], held_out])


def test_held_out_labels_that_are_not_stored(filled):
    answer = filled(line(2), ["cat", "dog"]).evaluate(vectors=line(2), labels=["Cat", "dog"])
    assert any('such as "Cat"' in note for note in answer["notes"])


def test_a_rare_class(filled):
    labels = np.arange(3_000) % 33 == 0
    index = filled(RANDOM.normal(size=(3_000, 3)) + 0.8 * labels[:, None], labels)
    answer = index.evaluate(scale=["none"])
    assert answer["baseline"] == pytest.approx(1 - labels.mean())
    assert answer["per_class"][1]["recall"] < 0.2
    assert any("scoring" in note for note in answer["notes"])
    better = index.evaluate(scoring="balanced_accuracy", class_weight=["none", "balanced"], apply=True)
    assert better["per_class"][1]["recall"] > 0.5
    assert index.describe()["class_weight"] == "balanced"
    served = index.classify_batch(ids=np.flatnonzero(labels))["labels"]
    assert np.mean(served) == pytest.approx(better["per_class"][1]["recall"])


def test_twins_in_one_group_flatter_nothing(filled):
    index = filled(np.repeat(line(20), 2, axis=0), np.repeat(["a", "b"] * 10, 2), person=np.repeat(range(20), 2))
    alone, grouped = index.evaluate(k=[1]), index.evaluate(k=[1], group="person")
    assert (alone["best"]["score"], alone["duplicates"]) == (1, 40)
    assert (grouped["best"]["score"], grouped["duplicates"]) == (0, 0)


def test_balance_follows_writes_and_filters(filled):
    index = filled([[0], [1], [2], [50], [51], [52]], list("aabaaa"), near=[True] * 3 + [False] * 3)
    options = {"k": 3, "class_weight": "balanced"}
    assert index.classify([0], **options)["label"] == "b"
    assert [index.classify([at], filter={"near": True}, **options)["label"] for at in (0, 2)] == ["a", "b"]  # Tied.
    index.write([[90], [91], [92]], labels=list("bbb"))
    assert index.classify([0], **options)["label"] == "a"


def test_many_classes_are_ranked_by_votes_then_nearness(filled):
    labels = RANDOM.integers(0, 1_500, 4_000).tolist()
    index = filled(line(4_000), labels)
    for k in (1, 2, 3, 50, 4_000):
        expected = [{"label": label, "probability": votes / k} for label, votes in Counter(labels[:k]).most_common()]
        assert index.classify([-1], k=k)["probabilities"] == expected
        assert index.classify_batch([[-1]], k=k)["labels"].tolist() == [expected[0]["label"]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "regress", "scoring": "f1"}, "scoring f1 is for classes"),
        ({"scoring": "mae", "stratified": True}, "stratified is for classes"),
        ({"task": "classify", "target": ["label", "site"]}, "a list as target"),
        ({"task": "regress", "class_weight": ["balanced"]}, "class_weight"),
        ({"target": ["site", "site"]}, "twice"),
        ({"group": "absent"}, '"absent"'),
        ({"group": "tags"}, "list"),
        ({"group": "label"}, "target itself"),
        ({"group": "site", "folds": 3}, "2 groups"),
        ({"group": "site", "filter": {"site": 1}}, "one group"),
        ({"group": "site", "vectors": [[0]], "labels": [0]}, "not both"),
        ({"scoring": "roc_auc", "folds": 6}, "stratified"),
        ({"target": ["label", "site"], "vectors": [[0], [1]], "labels": [[0, 1], 1]}, r"labels\[1\]"),
        ({"target": ["label", "site"], "vectors": [[0], [1]], "labels": [[0, 1], [0, "1"]]}, r"labels\[1\]"),
    ],
)
def test_fields_that_do_not_go_together(filled, options, cause):
    index = filled(line(6), [0, 1] * 3, site=[1, 1, 1, 2, 2, 2], tags=[[1]] * 6)
    with pytest.raises(InvalidInputError, match=cause):
        index.evaluate(**options)
