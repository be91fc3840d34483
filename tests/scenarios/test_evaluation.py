"""Scorings, groups, several targets and balanced votes."""

import numpy as np
import pytest

from knnd.errors import InvalidInputError

LINE = np.arange(12.0)[:, None] ** 1.1
LABELS = ["common"] * 10 + ["rare"] * 2
GRID = {"weights": ["uniform"], "scale": ["none"]}


@pytest.fixture
def line(door):
    door.create("line", 1)
    metadata = [{"pair": row // 2, "up": row + 0.5, "down": -2.0 * row} for row in range(12)]
    door.write("line", LINE, labels=LABELS, metadata=metadata)
    return "line"


def test_a_rare_class_is_missed_and_then_found(door, line):
    plain = door.evaluate(line, k=[5], **GRID)
    assert plain["best"]["score"] == plain["baseline"] == 10 / 12
    assert plain["per_class"][1] == {"label": "rare", "count": 2, "precision": 0, "recall": 0}
    assert any("scoring" in note for note in plain["notes"])
    both = ["none", "balanced"]
    tuned = door.evaluate(line, k=[5], scoring="balanced_accuracy", class_weight=both, apply=True, **GRID)
    assert (tuned["best"]["class_weight"], tuned["per_class"][1]["recall"]) == ("balanced", 1)
    assert door.describe(line)["class_weight"] == "balanced"
    assert door.classify(line, LINE[11])["label"] == "rare"
    assert door.classify(line, LINE[11], class_weight="none")["label"] == "common"
    assert list(door.classify_batch(line, LINE[[0, 11]])["labels"]) == ["common", "rare"]


def test_a_group_never_predicts_itself(door, line):
    assert door.evaluate(line, k=[1], **GRID)["per_class"][1]["recall"] == 0.5
    for split in ({}, {"folds": 3}, {"folds": 3, "stratified": True}):
        assert door.evaluate(line, k=[1], group="pair", **split, **GRID)["per_class"][1]["recall"] == 0


def test_several_targets_are_held_out(door, line):
    truth = np.array([[1.5, 0], [1.5, -8]])
    result = door.evaluate(line, target=["up", "down"], scoring="mae", vectors=LINE[:2], labels=truth, k=[1], **GRID)
    assert {each["target"]: each["score"] for each in result["per_target"]} == pytest.approx({"up": 0.5, "down": 3})
    assert (result["target"], result["best"]["score"]) == (["up", "down"], pytest.approx(1.75))


def test_held_out_labels_have_the_stored_type(door, line):
    with pytest.raises(InvalidInputError, match=r"labels\[1\] is a number"):
        door.evaluate(line, vectors=LINE[:2], labels=["rare", 1])
