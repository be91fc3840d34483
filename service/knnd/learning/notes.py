"""What a person should check before trusting an evaluation, in plain sentences. Options stand in backticks."""

from collections.abc import Iterator

import numpy as np
import orjson

from knnd.learning import metrics
from knnd.learning.truth import KnownClasses
from knnd.model.fields import Label
from knnd.model.predictions import Evaluation

_RARE = 4  # A class is rare if the commonest has so many times its points,
_POOR_RECALL = 0.5  # and missed if less of it is found.
_SHOWN_CHARACTERS = 40


def on_scores(outcome: Evaluation, visible: int) -> Iterator[str]:
    """`visible` is the largest k that could have been tried."""
    best, merit = outcome.best, metrics.merit(outcome.scoring)
    if merit * best.score <= merit * outcome.baseline:
        guess = "the mean" if outcome.task == "regress" else "the commonest class"
        yield f"No setting does better than always predicting {guess}."
    yield from _on_rare_classes(outcome)
    if outcome.per_target and (idle := [t for t in outcome.per_target if merit * t.score <= merit * t.baseline]):
        yield f"For {', '.join(_quoted(each.target) for each in idle)}, the best setting does no better than the mean."
    ks = {each.k for each in outcome.results}
    if len(ks) > 2 and best.k == max(ks) < visible:
        yield f"The best k, {best.k}, is the largest that was tried; a larger one may do better."


def _on_rare_classes(outcome: Evaluation) -> Iterator[str]:
    classes = [each for each in outcome.per_class or () if each.count]
    most = max((each.count for each in classes), default=0)
    missed = [each for each in classes if each.count * _RARE <= most and each.recall < _POOR_RECALL]
    if not missed or (outcome.best.class_weight == "balanced" and outcome.scoring != "accuracy"):
        return
    worst = max(missed, key=lambda each: each.count * (1 - each.recall))
    found = f"The best setting finds {round(worst.recall * worst.count):,} of the {worst.count:,} points"
    found += f" of the rare class {_quoted(worst.label)}"
    if outcome.scoring == "accuracy":
        advice = "Try `scoring=balanced_accuracy` or `scoring=f1`, and `class_weight=balanced`."
        yield f"{found}, which accuracy hardly shows. {advice}"
    elif all(each.class_weight != "balanced" for each in outcome.results):
        yield f"{found}. Try `class_weight=balanced`."


def on_classes(known: KnownClasses) -> Iterator[str]:
    labels = known.classes.labels
    if len(labels) == 1:
        yield f"Every point has the label {_quoted(labels[0])}, so the score says nothing."
    if len(unseen := known.truth[known.truth > known.stored.max()]):
        example = _quoted(labels[unseen[0]])
        yield f"No stored point has the label of {len(unseen):,} of the held-out points, such as {example}."
    elif 2 * (alone := int((np.bincount(known.stored) == 1).sum())) > len(known.stored):
        yield f"{alone:,} of the points are alone in their class. If the labels are quantities, give `task=regress`."


def on_points(left_out: int, ungrouped: int) -> Iterator[str]:
    if left_out:
        yield f"{left_out:,} of the points took no part, as they have no target that suits the task."
    if ungrouped:
        yield f"{ungrouped:,} of the points have no group, and each counted as a group of its own."


def _quoted(label: Label) -> str:
    is_long = isinstance(label, str) and len(label) > _SHOWN_CHARACTERS
    return orjson.dumps(f"{str(label)[:_SHOWN_CHARACTERS]}..." if is_long else label).decode()
