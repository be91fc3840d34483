"""Classification, regression and evaluation."""

from typing import Annotated, Literal

from pydantic import Field, SkipValidation

from knnd.model import limits
from knnd.model.fields import ARRAY, InPython, Label, Path, Records, Request, Result, Vectors, Where, examples
from knnd.model.searches import Include, Many, Neighbor, One
from knnd.model.settings import ClassWeight, Divisor, ScaleName, Weights

DEFAULT_SAMPLE = 100_000

TaskName = Literal["classify", "regress"]
Scoring = Literal["accuracy", "balanced_accuracy", "f1", "roc_auc", "r2", "mae", "rmse"]
Method = Literal["leave-one-out", "leave-one-group-out", "folds", "held-out"]
Target = Annotated[Path | None, Field(description="The metadata field to predict; `label` by default.")]
Targets = Annotated[
    Path | Annotated[list[Path], Field(min_length=1, max_length=64)] | None,
    Field(description="The metadata field to predict, `label` by default, or a list of fields."),
]
Weighting = Annotated[Weights | None, Field(description="`distance` weighs by 1/d. By default the index's setting.")]
Balancing = Annotated[
    ClassWeight | None,
    Field(description="`balanced` divides a class's votes by its size. By default the index's setting."),
]
HeldOutLabels = Annotated[list[Label | list[float]] | None, SkipValidation, InPython("Sequence[Any] | Array | None")]
Scale = ScaleName | Annotated[list[Divisor], Field(fail_fast=True)]

_NEIGHBORS = [{"id": "a", "distance": 1.8, "label": "red"}, {"id": "b", "distance": 2.06, "label": "red"}]


class Classify(One):
    """Predict the label of one query."""

    model_config = examples({"vector": [3, 4.5], "k": 3}, {"id": "a", "weights": "distance"})

    target: Target = None
    weights: Weighting = None
    class_weight: Balancing = None
    include: Include = None


class ClassifyBatch(Many):
    """Predict the label of each query."""

    model_config = examples({"vectors": [[3, 4.5], [9, 6]], "k": 3, "include": ["probabilities"]})

    target: Target = None
    weights: Weighting = None
    class_weight: Balancing = None
    include: Annotated[list[Literal["probabilities"]], Field(fail_fast=True)] | None = Field(
        None, description="Add each class's share of each vote."
    )


class Regress(One):
    """Predict numbers for one query."""

    model_config = examples({"vector": [3, 4.5], "k": 3, "target": "year"})

    target: Targets = None
    weights: Weighting = None
    include: Include = None


class RegressBatch(Many):
    """Predict numbers for each query."""

    model_config = examples({"vectors": [[3, 4.5], [9, 6]], "target": "year", "weights": "distance"})

    target: Targets = None
    weights: Weighting = None


class Evaluate(Request):
    """Score settings on an index's own labels."""

    model_config = examples({}, {"k": [1, 3, 5], "weights": ["uniform"], "scale": ["none", "standard"], "apply": True})

    task: TaskName | None = Field(None, description="By default what the target's values suit, if that is clear.")
    target: Targets = None
    scoring: Scoring | None = Field(None, description="What the best is best at; by default `accuracy` or `r2`.")
    filter: Where = None
    k: list[Annotated[int, Field(ge=1, le=limits.K)]] | None = Field(
        None, min_length=1, max_length=1_000, description="By default 1 to 30."
    )
    weights: list[Weights] | None = Field(None, min_length=1, max_length=2, description="By default both.")
    scale: list[Scale] | None = Field(None, min_length=1, max_length=10, description="By default all that apply.")
    class_weight: list[ClassWeight] | None = Field(
        None, min_length=1, max_length=2, description="By default the index's setting."
    )
    folds: int | None = Field(None, ge=2, le=100, description="Cross-validate in place of leave-one-out.")
    stratified: bool | None = Field(None, description="Keep the classes' shares in each fold; 5 folds by default.")
    group: Path | None = Field(None, description="A metadata field. Points of one group never predict each other.")
    seed: int | None = Field(None, ge=0, le=2**32 - 1, description="Of the folds and the sample; 0 by default.")
    sample: int | None = Field(
        None, ge=1, le=2**40, description=f"Points to score at most; {DEFAULT_SAMPLE:,} by default."
    )
    vectors: Vectors = Field(None, description="A held-out set to score, with `labels`.")
    records: Records = Field(None, description="Instead of vectors. Without `labels`, they hold the target too.")
    labels: HeldOutLabels = None
    apply: bool | None = Field(None, description="Save the best combination as the index's settings.")

    @property
    def writes(self) -> bool:
        return bool(self.apply)


class Probability(Result):
    """One label's share of a vote."""

    label: Label
    probability: float


class Classification(Result):
    """The vote of one query's neighbours."""

    model_config = examples(
        {
            "label": "red",
            "probabilities": [{"label": "red", "probability": 1.0}],
            "neighbors": _NEIGHBORS,
            "exact": True,
        }
    )

    label: Label = Field(description="Null with no neighbour in reach.")
    probabilities: list[Probability] = Field(description="Of the labels that got a vote, most probable first.")
    neighbors: list[Neighbor]
    exact: bool


class Classifications(Result):
    """The winner of each query's vote."""

    model_config = examples({"labels": ["red", "blue"], "confidence": [1.0, 0.6], "exact": True})
    has_frame = True

    labels: Annotated[list[Label], ARRAY]
    confidence: Annotated[list[float | None], ARRAY]
    classes: Annotated[list[Label] | None, ARRAY] = Field(None, description="Every class that could win, sorted.")
    probabilities: Annotated[list[list[float]] | None, ARRAY] = Field(
        None, description="A row for each query, a column for each class."
    )
    exact: bool


class Regression(Result):
    """The mean of one query's neighbours."""

    model_config = examples({"value": 2022.5, "neighbors": _NEIGHBORS, "exact": True})

    value: float | list[float] | None = Field(description="Null with no neighbour in reach.")
    neighbors: list[Neighbor]
    exact: bool


class Regressions(Result):
    """The mean of each query's neighbours."""

    model_config = examples({"values": [2022.5, None], "exact": True})
    has_frame = True

    values: Annotated[list[float | list[float] | None], ARRAY]
    exact: bool


class Score(Result):
    """How well one combination of settings predicts."""

    k: int
    weights: Weights
    scale: ScaleName | list[float]
    class_weight: ClassWeight | None = Field(None, description="Left out unless it was asked for or is `balanced`.")
    score: float = Field(description="By the evaluation's `scoring`.")


class ClassScore(Result):
    """How well the best settings predict one class."""

    label: Label
    count: int = Field(description="Scored points that have this label.")
    precision: float = Field(description="The share of its predictions that are right; 0 if there are none.")
    recall: float = Field(description="The share of its points that are found; 0 if there are none.")


class TargetScore(Result):
    """How well the best settings predict one of several targets."""

    target: str
    score: float
    baseline: float


class Confusion(Result):
    """How often each label was taken for each other."""

    labels: list[Label]
    matrix: list[list[int]] = Field(description="A row for each true label, a column for each predicted one.")


class Evaluation(Result):
    """The score of every combination that was tried."""

    model_config = examples(
        {
            "task": "classify",
            "target": "label",
            "scoring": "accuracy",
            "method": "leave-one-out",
            "results": [{"k": 1, "weights": "uniform", "scale": "none", "score": 0.9}],
            "best": {"k": 1, "weights": "uniform", "scale": "none", "score": 0.9},
            "baseline": 0.5,
            "evaluated": 10,
            "duplicates": 0,
            "confusion": {"labels": ["blue", "red"], "matrix": [[4, 1], [0, 5]]},
            "per_class": [
                {"label": "blue", "count": 5, "precision": 1.0, "recall": 0.8},
                {"label": "red", "count": 5, "precision": 0.83, "recall": 1.0},
            ],
            "per_target": None,
            "notes": [],
            "applied": False,
        }
    )

    task: TaskName
    target: str | list[str]
    scoring: Scoring
    method: Method
    results: list[Score]
    best: Score = Field(description="The highest score, or the lowest under `mae` and `rmse`.")
    baseline: float = Field(description="The score of always predicting the commonest class, or the mean.")
    evaluated: int
    duplicates: int = Field(description="Scored points with an identical twin, which flatters the score.")
    confusion: Confusion | None = Field(description="Of the best. Null for regression and past 1,000 classes.")
    per_class: list[ClassScore] | None = Field(description="Of the best. Null where `confusion` is.")
    per_target: list[TargetScore] | None = Field(description="Of the best. Null unless there are several targets.")
    notes: list[str] = Field(description="What a person should check.")
    applied: bool
