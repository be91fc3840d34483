"""A request to evaluate: its defaults, and the fields that do not go together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

from knnd.errors import InvalidInputError
from knnd.model.arrays import Floats
from knnd.model.predictions import DEFAULT_SAMPLE, Evaluate, Method, TaskName
from knnd.model.settings import LP_METRICS, Changes, ClassWeight, ScaleName, Settings, Weights
from knnd.store.filters.conditions import Filter

Scale = ScaleName | list[float]

_STRATIFIED_FOLDS = 5


@dataclass(frozen=True)
class Experiment:
    """A request to evaluate, with its filter and its held-out set read."""

    request: Evaluate
    where: Filter | None = None
    vectors: Floats | None = None  # The held-out set, with `labels`.
    labels: Sequence[Any] = ()

    def __post_init__(self) -> None:
        if self.vectors is not None and (self.folds or self.request.group):
            other = next(name for name in ("folds", "stratified", "group") if getattr(self.request, name))
            raise InvalidInputError(f"give {other}, or a held-out set as vectors and labels, but not both")
        if (size := 0 if self.vectors is None else len(self.vectors)) != len(self.labels):
            raise InvalidInputError(f"the held-out set has {size} vectors and {len(self.labels)} labels")
        if len(set(self.targets)) < len(self.targets):
            raise InvalidInputError("target names a field twice")
        if self.request.group in self.targets:
            raise InvalidInputError("group is the target itself, so no point could be predicted")

    @property
    def targets(self) -> tuple[str, ...]:
        target = self.request.target or "label"
        return tuple(target) if isinstance(target, list) else (target,)

    @property
    def seed(self) -> int:
        return self.request.seed or 0

    @property
    def sample(self) -> int:
        return self.request.sample or DEFAULT_SAMPLE

    @property
    def folds(self) -> int | None:
        return self.request.folds or (_STRATIFIED_FOLDS if self.request.stratified else None)

    @property
    def method(self) -> Method:
        if self.vectors is not None:
            return "held-out"
        return "folds" if self.folds else "leave-one-group-out" if self.request.group else "leave-one-out"

    def stated_task(self) -> TaskName | None:
        """The task that the request names, or that one of its fields makes sense for."""
        request = self.request
        reasons: dict[TaskName, str] = {}
        if request.stratified:
            reasons["classify"] = "stratified"
        if "balanced" in (request.class_weight or ()):
            reasons["classify"] = "class_weight"
        if len(self.targets) > 1:
            reasons["regress"] = "a list as target"
        if request.scoring:
            reasons["regress" if request.scoring in ("r2", "mae", "rmse") else "classify"] = (
                f"scoring {request.scoring}"
            )
        if request.task:
            reasons[request.task] = f"task {request.task}"
        if len(reasons) > 1:
            raise InvalidInputError(f"{reasons['classify']} is for classes, and {reasons['regress']} is for numbers")
        return next(iter(reasons), None)

    def scales(self, settings: Settings) -> Sequence[Scale]:
        for scale in self.request.scale or ():
            settings.changed(Changes(scale=scale))  # Refuses what the index could not be set to.
        if self.request.scale:
            return self.request.scale
        if settings.metric not in LP_METRICS:
            return ["none"]
        return [settings.scale, *get_args(ScaleName)] if isinstance(settings.scale, list) else get_args(ScaleName)

    def weightings(self, settings: Settings) -> Sequence[Weights]:
        for weights in self.request.weights or ():
            settings.changed(Changes(weights=weights))
        allowed: Sequence[Weights] = ["uniform"] if settings.metric == "dot" else get_args(Weights)
        return list(dict.fromkeys(self.request.weights or allowed))

    def class_weights(self, settings: Settings, task: TaskName) -> Sequence[ClassWeight | None]:
        """None where class weights play no part, and so are left out of the results."""
        if task == "classify" and (self.request.class_weight or settings.class_weight != "none"):
            return list(dict.fromkeys(self.request.class_weight or [settings.class_weight]))
        return [None]
