"""The settings of an index, and the combinations that make sense."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from knnd.errors import InvalidInputError
from knnd.model import limits
from knnd.model.names import folded

Metric = Literal["euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "dot", "haversine"]
Algorithm = Literal["auto", "brute", "kd_tree", "ball_tree", "hnsw"]
Dtype = Literal["float32", "float64"]
Weights = Literal["uniform", "distance"]
Split = Literal["variance", "cyclic"]
ScaleName = Literal["none", "standard", "minmax"]
Divisor = Annotated[float, Field(gt=0)]
Shards = Annotated[int, Field(ge=1, le=256)]

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
LP_METRICS: tuple[Metric, ...] = ("euclidean", "manhattan", "chebyshev", "minkowski")
METRICS_OF: dict[Algorithm, tuple[Metric, ...]] = {
    "brute": (*LP_METRICS, "cosine", "dot", "haversine"),
    "kd_tree": (*LP_METRICS, "cosine", "haversine"),
    "ball_tree": (*LP_METRICS, "cosine", "haversine"),
    "hnsw": ("euclidean", "cosine", "dot", "haversine"),
}


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)


class Changes(_Model):
    """The settings that can change during an index's life. Null means not given."""

    algorithm: Algorithm | None = None
    recall: Annotated[float, Field(ge=0.5, le=1)] | None = None
    scale: ScaleName | list[Divisor] | None = None
    features: list[Annotated[str, Field(max_length=512)]] | None = None
    k: Annotated[int, Field(ge=1, le=limits.K)] | None = None
    weights: Weights | None = None
    leaf_size: Annotated[int, Field(ge=1, le=65_536)] | None = None
    split: Split | None = None
    m: Annotated[int, Field(ge=2, le=128)] | None = None
    ef_construction: Annotated[int, Field(ge=1, le=4_096)] | None = None


class IndexChanges(Changes):
    """What a PATCH can change. Other `shards` move every point, so only `Database.configure` takes them."""

    shards: Shards | None = None


class NewIndex(Changes):
    """The settings as a user gives them."""

    name: Annotated[str, Field(pattern=NAME_PATTERN)]
    dimension: Annotated[int, Field(ge=1, le=limits.DIMENSION)]
    metric: Metric | None = None
    p: Annotated[float, Field(ge=1)] | None = None
    dtype: Dtype | None = None
    shards: Shards | None = None


class Settings(_Model):
    """The settings in force, with defaults filled in."""

    name: str
    dimension: int
    metric: Metric = "euclidean"
    p: float | None = None
    algorithm: Algorithm = "auto"
    recall: float = 1.0
    dtype: Dtype = "float64"
    scale: ScaleName | list[float] = "none"
    divisors: list[float] | None = None
    features: list[str] | None = None
    k: int = 5
    weights: Weights = "uniform"
    leaf_size: int | None = None
    split: Split = "variance"
    m: int | None = None
    ef_construction: int | None = None
    shards: int = 1
    recall_given: bool = False  # Otherwise the recall follows the algorithm.

    @classmethod
    def create(cls, new: NewIndex) -> Self:
        dtype: Dtype = "float32" if new.metric in ("cosine", "dot") else "float64"
        return cls(name=new.name, dimension=new.dimension, dtype=dtype).changed(new)

    def changed(self, changes: Changes) -> Self:
        """Apply `changes`. A fitted scale comes back without divisors: the caller fits them."""
        given = changes.model_dump(exclude_none=True)
        if "recall" in given:
            given["recall_given"] = True
        elif not self.recall_given:
            given["recall"] = 0.99 if given.get("algorithm", self.algorithm) == "hnsw" else 1.0
        if "scale" in given:
            given["divisors"] = given["scale"] if isinstance(given["scale"], list) else None
        result = self.model_copy(update=given)
        if problem := result._metric_problem() or result._shape_problem():
            raise InvalidInputError(problem, "invalid_settings")
        return result

    @property
    def needs_fitting(self) -> bool:
        return self.scale != "none" and self.divisors is None

    def _metric_problem(self) -> str | None:
        metric = self.metric
        if (metric == "minkowski") != (self.p is not None):
            return "minkowski needs p" if self.p is None else f"p applies to minkowski only, not to {metric}"
        if metric == "haversine" and (self.dimension, self.dtype) != (2, "float64"):
            return "haversine needs dimension 2 ([lat, lon]) and dtype float64"
        if self.algorithm != "auto" and metric not in METRICS_OF[self.algorithm]:
            others = ", ".join(name for name, metrics in METRICS_OF.items() if metric in metrics)
            own = ", ".join(METRICS_OF[self.algorithm])
            return f"{self.algorithm} supports {own}, not {metric}; {metric} works with auto, {others}"
        if self.algorithm == "hnsw" and self.recall == 1:
            return "hnsw cannot promise recall 1; ask for a lower recall or an exact algorithm"
        if self.scale != "none" and metric not in LP_METRICS:
            return f"scale applies to {', '.join(LP_METRICS)} only, not to {metric}"
        if self.weights == "distance" and metric == "dot":
            return "distance weights need distances that are never negative, so they do not work with dot"
        return None

    def _shape_problem(self) -> str | None:
        for field, values in (("scale", self.divisors), ("features", self.features)):
            if values is not None and len(values) != self.dimension:
                return f"{field} has {len(values)} values; this index has {self.dimension} dimensions"
        if self.features and len(set(map(folded, self.features))) < self.dimension:
            return "features names a dimension twice (case and surrounding spaces do not count)"
        return None


def parse_new_index(fields: dict[str, Any]) -> NewIndex:
    """For settings that do not arrive as a request body."""
    try:
        return NewIndex.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInputError(f"{first['loc'][0]}: {first['msg']}", "invalid_settings") from None
