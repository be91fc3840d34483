"""Importing a file."""

from typing import Literal

from pydantic import Field

from knnd.model.fields import Result, examples
from knnd.model.imports import Mode, ReadOptions
from knnd.model.settings import Algorithm, Dtype, Metric, ScaleName, Split, Weights


class ImportParams(ReadOptions):
    """The fields after `preview` are settings of the index."""

    mode: Mode | None = Field(None, description="Needed if the index has points and the file's ids are not used.")
    preview: bool = Field(False, description="Store nothing; report the columns, their roles and the first rows.")
    metric: Metric | None = None
    p: float | None = None
    algorithm: Algorithm | None = None
    recall: float | None = None
    dtype: Dtype | None = None
    scale: ScaleName | None = None
    k: int | None = None
    weights: Weights | None = None
    leaf_size: int | None = None
    split: Split | None = None
    m: int | None = None
    ef_construction: int | None = None
    shards: int | None = None


class ImportedColumn(Result):
    name: str
    role: Literal["feature", "vector", "label", "id", "metadata", "ignored"]


class Imported(Result):
    model_config = examples(
        {
            "imported": 149,
            "skipped": 1,
            "count": 149,
            "dimension": 1,
            "columns": [{"name": "petal_length", "role": "feature"}, {"name": "species", "role": "label"}],
        }
    )

    imported: int
    skipped: int = Field(description="Rows that lack a feature, under `missing=skip`.")
    count: int = Field(description="The index's new size.")
    dimension: int
    columns: list[ImportedColumn]
    rows: list[list[str | None]] | None = Field(None, description="In a preview: the first rows, as text.")
