"""The settings of an index, and the combinations that make sense."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from knnd.errors import InvalidInputError
from knnd.model import limits
from knnd.model.fields import HTTP_ONLY, Request, examples
from knnd.model.names import folded
from knnd.model.validation import validated

Metric = Literal["euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "dot", "haversine"]
Algorithm = Literal["auto", "brute", "kd_tree", "ball_tree", "hnsw"]
Dtype = Literal["float32", "float64"]
Weights = Literal["uniform", "distance"]
ClassWeight = Literal["none", "balanced"]
Split = Literal["variance", "cyclic"]
ScaleName = Literal["none", "standard", "minmax"]
Divisor = Annotated[float, Field(gt=0)]
Shards = Annotated[int | None, Field(ge=1, le=256, description="Parts to spread the index over, on a cluster.")]

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
LP_METRICS: tuple[Metric, ...] = ("euclidean", "manhattan", "chebyshev", "minkowski")
METRICS_OF: dict[Algorithm, tuple[Metric, ...]] = {
    "brute": (*LP_METRICS, "cosine", "dot", "haversine"),
    "kd_tree": (*LP_METRICS, "cosine", "haversine"),
    "ball_tree": (*LP_METRICS, "cosine", "haversine"),
    "hnsw": ("euclidean", "cosine", "dot", "haversine"),
}


class Changes(Request):
    """The settings that a write can change. Null means not given."""

    algorithm: Algorithm | None = Field(None, description="How to search; `auto` picks the fastest by measuring.")
    recall: float | None = Field(
        None, ge=0.5, le=1, description="The mean share of true neighbours to find. By default 1, which is exact."
    )
    scale: ScaleName | list[Divisor] | None = Field(
        None, description="Divide each dimension: none, standard, minmax, or a list of divisors."
    )
    features: list[Annotated[str, Field(max_length=512)]] | None = Field(None, description="A name for each dimension.")
    k: int | None = Field(None, ge=1, le=limits.K, description="Neighbours that classify and regress use by default.")
    weights: Weights | None = Field(None, description="Their default weighting.")
    class_weight: ClassWeight | None = Field(
        None, description="`balanced` makes rare classes count for more in a vote."
    )
    leaf_size: int | None = Field(None, ge=1, le=65_536, description="Points in a tree's leaf.")
    split: Split | None = Field(None, description="How a kd-tree picks the axis to split.")
    m: int | None = Field(None, ge=2, le=128, description="Links of an HNSW node.")
    ef_construction: int | None = Field(None, ge=1, le=4_096, description="Beam width while HNSW is built.")


class IndexChanges(Changes):
    """The settings that can change during an index's life."""

    model_config = examples({"k": 3, "weights": "distance"}, {"algorithm": "ball_tree", "scale": "standard"})

    shards: Shards = None


class IndexOptions(IndexChanges):
    """Every setting but the name and the dimension."""

    metric: Metric | None = Field(None, description="What distance means; euclidean by default.")
    p: float | None = Field(None, ge=1, description="The exponent of minkowski.")
    dtype: Dtype | None = Field(None, description="How vectors are stored.")


class NewIndex(IndexOptions):
    """Create an index."""

    model_config = examples(
        {"name": "demo", "dimension": 2},
        {"name": "embeddings", "dimension": 384, "metric": "cosine", "recall": 0.95},
    )

    name: str = Field(pattern=NAME_PATTERN)
    dimension: int = Field(ge=1, le=limits.DIMENSION, description="The length of each vector.")


class Settings(BaseModel):
    """The settings in force, with defaults filled in."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True, defer_build=True)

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
    class_weight: ClassWeight = "none"
    leaf_size: int | None = None
    split: Split = "variance"
    m: int | None = None
    ef_construction: int | None = None
    shards: int = 1
    recall_given: Annotated[SkipJsonSchema[bool], HTTP_ONLY] = False  # Otherwise the recall follows the algorithm.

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
    """Check settings that do not arrive as a request of their own."""
    try:
        return validated(NewIndex, fields, "setting")
    except InvalidInputError as error:
        raise InvalidInputError(error.parts, "invalid_settings") from None
