"""The settings of an index, and the combinations that make sense."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from knnd.errors import InvalidInputError
from knnd.model import limits
from knnd.model.fields import HTTP_ONLY, Label, Request, Result, Ttl, examples
from knnd.model.names import folded
from knnd.model.validation import validated

Metric = Literal["euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "dot", "haversine"]
Algorithm = Literal["auto", "brute", "kd_tree", "ball_tree", "hnsw"]
Dtype = Literal["float32", "float64"]
Weights = Literal["uniform", "distance"]
ClassWeight = Literal["none", "balanced"]
Split = Literal["variance", "cyclic"]
ScaleName = Literal["none", "standard", "minmax"]
Missing = Literal["error", "impute"]
FeatureName = Annotated[str, Field(max_length=512)]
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
    features: list[FeatureName] | None = Field(None, description="A name for each feature, as records have it.")
    categorical: list[FeatureName] | None = Field(None, description="The features that are categories, not numbers.")
    missing: Missing | None = Field(None, description="`impute` fills a gap with the median, or makes it a category.")
    k: int | None = Field(None, ge=1, le=limits.K, description="Neighbours that classify and regress use by default.")
    weights: Weights | None = Field(None, description="Their default weighting.")
    class_weight: ClassWeight | None = Field(
        None, description="`balanced` makes rare classes count for more in a vote."
    )
    leaf_size: int | None = Field(None, ge=1, le=65_536, description="Points in a tree's leaf.")
    split: Split | None = Field(None, description="How a kd-tree picks the axis to split.")
    m: int | None = Field(None, ge=2, le=128, description="Links of an HNSW node.")
    ef_construction: int | None = Field(None, ge=1, le=4_096, description="Beam width while HNSW is built.")
    ttl: Ttl = Field(None, description="Seconds that a point lasts from its write, or none. For later writes.")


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
    dimension: int = Field(
        ge=1, le=limits.DIMENSION, description="The length of each vector, or the number of features."
    )


class Category(Result):
    """One value of a categorical feature, which has a column of 0 or 1 in the vectors."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)

    feature: str
    value: Label = Field(description="Null stands for a gap.")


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
    categorical: list[str] = []
    categories: list[Category] | None = Field(None, description="The columns that follow the numbers in a vector.")
    missing: Missing = "error"
    medians: list[float | None] | None = Field(None, description="For each feature that is a number, what fills a gap.")
    label_column: str | None = Field(None, description="The imported column that became `label`, and still names it.")
    id_column: str | None = Field(None, description="The imported column that gave the ids.")
    k: int = 5
    weights: Weights = "uniform"
    class_weight: ClassWeight = "none"
    leaf_size: int | None = None
    split: Split = "variance"
    m: int | None = None
    ef_construction: int | None = None
    ttl: float | None = None
    shards: int = 1
    recall_given: Annotated[SkipJsonSchema[bool], HTTP_ONLY] = False  # Otherwise the recall follows the algorithm.

    @classmethod
    def create(cls, new: NewIndex) -> Self:
        dtype: Dtype = "float32" if new.metric in ("cosine", "dot") else "float64"
        return cls(name=new.name, dimension=new.dimension, dtype=dtype).changed(new)

    def changed(self, changes: Changes) -> Self:
        """Apply `changes`. What has to be fitted again comes back as None: divisors, categories or medians."""
        given = changes.model_dump(exclude_none=True)
        if given.get("ttl") == "none":
            given["ttl"] = None
        if "recall" in given:
            given["recall_given"] = True
        elif not self.recall_given:
            given["recall"] = 0.99 if given.get("algorithm", self.algorithm) == "hnsw" else 1.0
        result = self.model_copy(update=given | self._changed_encoding(given))
        if "scale" in given or result._categorical_positions() != self._categorical_positions():
            divisors = result.given_divisors(result.scale) if isinstance(result.scale, list) else None
            scale = result.scale if divisors is None else divisors[: result.number_count]
            result = result.model_copy(update={"scale": scale, "divisors": divisors})
        if problem := result._metric_problem():
            raise InvalidInputError(problem, "invalid_settings")
        return result

    @property
    def feature_count(self) -> int:
        return len(self.features) if self.features else self.dimension

    @property
    def number_count(self) -> int:
        """How many features are numbers. They lead each vector, and `scale` applies to them alone."""
        return self.feature_count - len(self.categorical)

    @property
    def imputes(self) -> bool:
        return self.missing == "impute"

    @property
    def encodes(self) -> bool:
        """Whether a vector can differ from the raw features that it stands for."""
        return bool(self.categorical) or self.imputes or self.medians is not None

    def padded(self, divisors: list[float] | None) -> list[float] | None:
        """The divisors of the numbers, and 1 for every other column."""
        return divisors and divisors[: self.number_count] + [1.0] * (self.dimension - self.number_count)

    def given_divisors(self, scale: list[float]) -> list[float]:
        """A divisor for each column, from a caller's list. That may leave out the 1s of the categories' columns."""
        numbers = self.number_count
        if len(scale) == numbers or (self.categorical and len(scale) == self.dimension and {*scale[numbers:]} == {1}):
            return scale[:numbers] + [1.0] * (self.dimension - numbers)
        needed = f"{numbers} features that are numbers" if self.categorical else f"{numbers} dimensions"
        raise InvalidInputError(f"scale has {len(scale)} values; this index has {needed}", "invalid_settings")

    @property
    def needs_fitting(self) -> bool:
        return self.scale != "none" and self.divisors is None

    def _categorical_positions(self) -> list[int]:
        wanted = set(self.categorical)
        return [position for position, name in enumerate(self.features or ()) if name in wanted] if wanted else []

    def _changed_encoding(self, given: dict[str, Any]) -> dict[str, Any]:
        """The fields that follow from new `features`, `categorical` or `missing`."""
        update: dict[str, Any] = {"medians": None} if given.get("missing") == "impute" else {}
        if "features" not in given and "categorical" not in given:
            return update
        names, positions = given.get("features", self.features), self._categorical_positions()
        if problem := self._names_problem(names):
            raise InvalidInputError(problem, "invalid_settings")
        if (wanted := _positions(given.get("categorical"), names, positions)) != positions:
            update |= {"dimension": self.feature_count, "medians": None}
        return update | {"categorical": [(names or [])[position] for position in wanted], "categories": None}

    def _metric_problem(self) -> str | None:
        metric = self.metric
        if (metric == "minkowski") != (self.p is not None):
            return "minkowski needs p" if self.p is None else f"p applies to minkowski only, not to {metric}"
        if metric == "haversine" and self.categorical:
            return "haversine needs two numbers ([lat, lon]), so no feature can be categorical"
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

    def _names_problem(self, names: list[str] | None) -> str | None:
        if names is not None and len(names) != self.feature_count:
            unit = "features" if self.categorical else "dimensions"
            return f"features has {len(names)} values; this index has {self.feature_count} {unit}"
        if names and len(set(map(folded, names))) < len(names):
            return "features names a dimension twice (case and surrounding spaces do not count)"
        return None


def _positions(categorical: list[str] | None, features: list[str] | None, otherwise: list[int]) -> list[int]:
    """Where the named features stand, in order."""
    if categorical is None:
        return otherwise
    positions = {folded(name): position for position, name in enumerate(features or ())}
    for name in categorical:
        if folded(name) not in positions:
            cause = "which is not among the features" if features else "but `features` gives no names"
            raise InvalidInputError(f"categorical names {name!r}, {cause}", "invalid_settings")
    return sorted({positions[folded(name)] for name in categorical})


def parse_new_index(fields: dict[str, Any]) -> NewIndex:
    """Check settings that do not arrive as a request of their own."""
    try:
        return validated(NewIndex, fields, "setting")
    except InvalidInputError as error:
        raise InvalidInputError(error.parts, "invalid_settings") from None
