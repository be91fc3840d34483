"""Classification, regression, and choosing their settings."""

import math
from typing import Any

import numpy as np
import orjson

from knnd.errors import InvalidInputError
from knnd.learning import evaluation, prediction
from knnd.learning.prediction import CLASSIFY, REGRESS, Ballot, Question, Task
from knnd.model import limits
from knnd.model import predictions as schemas
from knnd.model.arrays import Floats
from knnd.model.settings import Changes
from knnd.resources import cancellation
from knnd.server.json import json_stream
from knnd.server.replies import Reply, dumps, frame
from knnd.server.routing import INDEX, Router
from knnd.server.service import Call, TooSlowError
from knnd.store.points import Columns

router = Router("Prediction")

Single = schemas.Classify | schemas.Regress
Batch = schemas.ClassifyBatch | schemas.RegressBatch


@router.add("POST", INDEX + "/classify", schemas.Classification, "inline", gathers=True)
def classify(call: Call, body: schemas.Classify) -> list[dict[str, Any]]:
    """The label that most of the neighbours have. A tie goes to the tied label with the nearest member."""
    ballot = _poll(call, CLASSIFY, body)
    lists = json_stream.neighbor_lists(call.view, ballot.found, body.include)
    return [
        {
            "label": ranking[0][0] if ranking else None,
            "probabilities": [{"label": label, "probability": share} for label, share in ranking],
            "neighbors": neighbors,
            "exact": ballot.found.exact,
        }
        for ranking, neighbors in zip(prediction.rank_labels(ballot), lists, strict=True)
    ]


@router.add("POST", INDEX + "/classify/batch", schemas.Classifications, "inline")
def classify_batch(call: Call, body: schemas.ClassifyBatch) -> dict[str, Any] | Reply:
    """Many classifications, on all cores."""
    if body.include and call.inline:
        raise TooSlowError("long")  # Listing the classes reads every candidate.
    ballot = _poll(call, CLASSIFY, body)
    classes, winners, confidence, probabilities = prediction.classify(call.view, ballot, bool(body.include))
    if call.wants_frame:
        arrays = {"winners": winners, "confidence": confidence, "probabilities": probabilities}
        others = {"classes": json_stream.flat(classes.field(np.arange(len(classes)))), "exact": ballot.found.exact}
        return frame({name: array for name, array in arrays.items() if array is not None}, others)
    fields = {"labels": json_stream.flat(classes.field(winners)), "confidence": json_stream.flat(confidence)}
    if probabilities is not None:
        fields["classes"] = json_stream.flat(classes.field(np.arange(len(classes))))
        fields["probabilities"] = json_stream.flat(probabilities)
    return {**fields, "exact": ballot.found.exact}


@router.add("POST", INDEX + "/regress", schemas.Regression, "inline", gathers=True)
def regress(call: Call, body: schemas.Regress) -> list[dict[str, Any]]:
    """The mean of the neighbours' values."""
    ballot = _poll(call, REGRESS, body)
    means, as_lists = prediction.regress(ballot), isinstance(body.target, list)
    values = (None if math.isnan(row[0]) else row if as_lists else row[0] for row in means.tolist())
    return [
        {"value": value, "neighbors": neighbors, "exact": ballot.found.exact}
        for value, neighbors in zip(
            values, json_stream.neighbor_lists(call.view, ballot.found, body.include), strict=True
        )
    ]


@router.add("POST", INDEX + "/regress/batch", schemas.Regressions, "inline")
def regress_batch(call: Call, body: schemas.RegressBatch) -> dict[str, Any] | Reply:
    """Many regressions, on all cores."""
    ballot = _poll(call, REGRESS, body)
    means = prediction.regress(ballot)
    if call.wants_frame:
        return frame({"values": means if isinstance(body.target, list) else means[:, 0]}, {"exact": ballot.found.exact})
    values = _rows_or_nulls(means) if isinstance(body.target, list) else means[:, 0]
    return {"values": json_stream.flat(values), "exact": ballot.found.exact}


@router.add("POST", INDEX + "/evaluate", schemas.Evaluation, "long")
def evaluate(call: Call, body: schemas.Evaluate) -> dict[str, Any]:
    """Score every combination of `k`, `weights` and `scale`, by leave-one-out unless told otherwise."""
    if body.apply:
        call.require_write()
    experiment = evaluation.Experiment(
        task=body.task,
        target=body.target or "label",
        where=body.filter,
        ks=body.k,
        weights=body.weights,
        scales=body.scale,
        folds=body.folds,
        seed=body.seed or 0,
        sample=body.sample or evaluation.DEFAULT_SAMPLE,
        vectors=body.vectors,
        labels=body.labels or (),
    )
    index = call.index  # Held, so that the result is never applied to another index that took the name meanwhile.
    outcome = evaluation.evaluate(index.view, experiment)
    best = outcome.best
    if body.apply:
        cancellation.check()
        index.configure(Changes(k=best.k, weights=best.weights, scale=best.scale))
    return outcome._asdict() | {
        "results": [result._asdict() for result in outcome.results],
        "best": best._asdict(),
        "confusion": outcome.confusion and outcome.confusion._asdict(),
        "applied": bool(body.apply),
    }


def _poll(call: Call, task: Task, body: Single | Batch) -> Ballot:
    vectors, ids, count = body.queries()
    targets = tuple(body.target) if isinstance(body.target, list) else (body.target or "label",)
    view = call.view
    settings = view.state.settings
    request, candidates = body.request(settings.k), task.candidates(targets, body.filter)
    if isinstance(body, Single):
        columns, place = json_stream.neighbor_columns(view, count, request.k, body.include, targets), "vector"
    else:
        columns, place = Columns(fields=targets), "vectors[{}]"
    if len(targets) > 1 and count * (request.k or 1) * len(targets) > 4 * limits.NEIGHBORS_PER_RESPONSE:
        raise InvalidInputError("too many values for so many targets; send fewer queries at a time", "too_many_results")
    is_bulky = isinstance(body, Single) and bool(body.include)
    call.expect(count, request, candidates, columns._replace(vectors=True) if is_bulky else columns)
    question = Question(task, targets, candidates, request, body.weights or settings.weights, vectors, ids)
    return prediction.poll(view, question, columns, place)


def _rows_or_nulls(means: Floats) -> json_stream.Column:
    empty_row = orjson.dumps([None] * means.shape[1])

    def json(start: int, stop: int) -> bytes:
        return dumps(means[start:stop]).replace(empty_row, b"null")

    return json_stream.Column(len(means), 20 * means.shape[1], json)
