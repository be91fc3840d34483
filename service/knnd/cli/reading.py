"""The rows of a local file as queries, read by the same code as an import."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from knnd.cli.options import input_file
from knnd.client import files
from knnd.client.types import Description
from knnd.errors import InvalidInputError
from knnd.importing.allowance import Allowance
from knnd.importing.opening import opened
from knnd.importing.source import SourceColumn, distinct_names
from knnd.importing.step3_roles.schema import IndexSchema
from knnd.importing.step4_vectors import Dataset, read
from knnd.importing.step5_metadata import json_values
from knnd.importing.step5_metadata.categories import feature_columns
from knnd.importing.step5_metadata.columns import ColumnReader
from knnd.model.arrays import Array, Mask
from knnd.model.imports import ReadOptions
from knnd.model.validation import validated

_MOST_COLUMNS_COPIED = 1_000


class Queries(NamedTuple):
    """The rows of a file, and the request for those that can be answered."""

    request: dict[str, Any]  # `vectors` or `records`.
    answered: Mask  # A row with a gap is not, unless the index imputes.
    id: tuple[str, Array] | None  # The column that `id` names.
    others: list[tuple[str, Array]]  # The file's own columns.

    def for_every_row(self, result: Mapping[str, Any]) -> dict[str, Any]:
        """A batch's result, with an empty entry for each row that was not asked about."""
        if self.answered.all():
            return dict(result)
        return {
            name: _spread(value, self.answered, "ids" in result)
            if isinstance(value, np.ndarray) and name != "classes"
            else value
            for name, value in result.items()
        }

    def beside(self, columns: list[tuple[str, Array]]) -> list[tuple[str, Array]]:
        """The rows' names and the answers, and then the file's other columns. The answers keep their headings."""
        rows, *answers = columns
        names, values = zip(*answers, rows, *self.others, strict=True)
        rows, *others = [*zip(distinct_names(names), values, strict=True)][len(answers) :]
        return [rows, *answers, *others]


def read_queries(file: str, index: Description, given: dict[str, Any], copy_columns: bool) -> Queries:
    """No row is skipped, so that the results line up with the file."""
    fields = {"format": files.format_of(file), **given, "missing": "impute"}
    options, schema = validated(ReadOptions, fields, "option", strict=False), IndexSchema.of(index)
    allowance = Allowance()
    with _plain_file(file) as path, opened(path, options, schema._replace(id=None), allowance) as (source, roles):
        projection = roles.projection
        shown = [] if projection.is_vector or options.format == "npy" else projection.features
        own = {*roles.metadata, *filter(None, [roles.label]), *(shown if len(shown) <= _MOST_COLUMNS_COPIED else ())}
        others = [column for column in source.columns if copy_columns and column in own and column is not roles.id]
        kept = list(dict.fromkeys([*filter(None, [roles.id]), *projection.categorical, *others]))
        dataset = read(source, projection._replace(kept=kept), options, allowance)
        features = feature_columns(ColumnReader(dataset, roles, options), index, is_query=True)
    imputes = index["missing"] == "impute" and bool(schema.features)
    answered = np.asarray(~np.isnan(dataset.vectors).any(axis=1) | imputes)
    if not answered.any():
        raise InvalidInputError(f"each of the {len(answered):,} rows lacks a feature", "missing_value")
    features = features if answered.all() else features.take(np.flatnonzero(answered))
    request: dict[str, Any] = {"vectors": features.numbers}
    if features.categories or np.isnan(features.numbers).any():
        request = {"records": features.records(index["features"] or [])}
    named = (roles.id.name, _as_written(dataset, roles.id)) if roles.id else None
    return Queries(request, answered, named, [(column.name, _as_written(dataset, column)) for column in others])


def _as_written(dataset: Dataset, column: SourceColumn) -> Array:
    cells = dataset.kept[column].combine_chunks()
    values = (json_values.unguarded(cells) if column.syntax == "cell" else cells).to_pylist()
    if column.syntax == "json":
        values = [text and orjson.loads(text) for text in json_values.of_json(cells).json.to_pylist()]
    if column in dataset.holders:
        held = dict(zip(dataset.holders[column].tolist(), values, strict=True))
        values = [held.get(row) for row in range(len(dataset.vectors))]
    return np.fromiter(values, object, len(values))


def _spread(values: Array, answered: Mask, are_neighbors: bool) -> Array:
    if values.dtype.kind == "f" and not are_neighbors:
        numbers = np.full((len(answered), *values.shape[1:]), np.nan)
        numbers[answered] = values
        return numbers
    rows, nothing = iter(values if are_neighbors else values.tolist()), values[0][:0] if are_neighbors else None
    return np.fromiter((next(rows) if is_answered else nothing for is_answered in answered), object, len(answered))


@contextmanager
def _plain_file(file: str) -> Iterator[Path]:
    """The reader goes through a file more than once, which a pipe does not allow."""
    if file != "-" and Path(file).is_file():
        yield Path(file)
        return
    with files.reading(input_file(file)) as source, tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(source, copy)
        copy.flush()
        yield Path(copy.name)
