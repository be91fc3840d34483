"""Categorical features as codes and their values, which the engine turns into columns of 0 or 1."""

from contextlib import suppress

import numpy as np
import orjson

from knnd.importing.source import SourceColumn, listed
from knnd.importing.step5_metadata import json_values
from knnd.importing.step5_metadata.columns import ColumnReader
from knnd.model import limits
from knnd.store.features.columns import Categories, FeatureColumns
from knnd.store.features.fitting import too_many_categories


def feature_columns(reader: ColumnReader, is_query: bool = False) -> FeatureColumns:
    """The dataset's raw features. Queries add no categories, so they may have any number of them."""
    projection, vectors = reader.roles.projection, reader.dataset.vectors
    categories = {
        position: _categories(reader, column, is_query)
        for position, column in enumerate(projection.features)
        if column in projection.categorical
    }
    return FeatureColumns(np.delete(vectors, list(categories), axis=1) if categories else vectors, categories)


def _categories(reader: ColumnReader, column: SourceColumn, is_query: bool) -> Categories:
    found, positions = reader.distinct_values(column, None)
    if not is_query and len(found.json.unique()) > limits.CATEGORIES + 1:
        raise too_many_categories(listed([column]))
    if column.content == "boolean" and column not in reader.roles.parsed:
        with suppress(json_values.WrongCellError):  # So that True in a file is the true of a record.
            found = json_values.of_cells(json_values.as_cells(found), ".", "boolean")
    values = []
    for code, text in enumerate(found.json.to_pylist()):
        with suppress(orjson.JSONDecodeError):
            if not isinstance(value := text and orjson.loads(text), list | dict):
                values.append(value)
                continue
        point = int(np.argmax(positions.to_numpy() == code))
        raise reader.refusal(point, column, "a category is text, a finite number or a boolean", "invalid_category")
    return Categories(positions.to_numpy(), values)
