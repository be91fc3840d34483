"""Categorical features as codes and their values, which the engine turns into columns of 0 or 1."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from knnd.importing import cells
from knnd.importing.source import SourceColumn, listed
from knnd.importing.step5_metadata import json_values
from knnd.importing.step5_metadata.columns import ColumnReader
from knnd.importing.step5_metadata.stored_types import StoredType
from knnd.model import limits
from knnd.model.fields import Label
from knnd.store.features.columns import Categories, CategoryKey, FeatureColumns, category_key
from knnd.store.features.fitting import too_many_categories


def feature_columns(reader: ColumnReader, index: Mapping[str, Any] | None, is_query: bool = False) -> FeatureColumns:
    """The dataset's raw features, for the index that has these settings.

    Queries add no categories, so they may have any number of them.
    """
    projection, vectors = reader.roles.projection, reader.dataset.vectors
    known: dict[int, set[CategoryKey]] = {}
    if index:
        for each in map(dict, index["categories"] or ()):
            known.setdefault(index["features"].index(each["feature"]), set()).add(category_key(each["value"]))
    categories = {
        position: _as_known(reader, column, _categories(reader, column, is_query), known.get(position, ()), is_query)
        for position, column in enumerate(projection.features)
        if column in projection.categorical
    }
    return FeatureColumns(np.delete(vectors, list(categories), axis=1) if categories else vectors, categories)


def _as_known(
    reader: ColumnReader, column: SourceColumn, found: Categories, known: Collection[CategoryKey], is_query: bool
) -> Categories:
    """Read each cell as a value that the index has, if it can be.

    Whether `1.10` or `True` is text depends on the rest of its column, which differs from file to file.
    """
    if not known or column.syntax != "cell" or column in reader.roles.parsed:
        return found
    options = reader.options
    if is_query and not options.na:  # No note would tell that the index's own "NA" was taken for a gap.
        options = options.model_copy(update={"na": [""]})
    texts, _ = ColumnReader(reader.dataset, reader.roles, options).distinct_values(column, StoredType("text"))
    mark = reader.roles.projection.decimal
    number = re.compile(cells.plain_number(mark))

    def reading(text: str, otherwise: Label) -> Label:
        readings: list[Label] = [text, otherwise]
        if text.lower() in ("true", "false"):
            readings.append(text.lower() == "true")
        elif len(text) <= limits.CATEGORY_CHARACTERS and number.fullmatch(text):
            readings.append(int(text) if text.isdigit() else float(text.replace(mark, ".")))
        return next((each for each in readings if category_key(each) in known), otherwise)

    pairs = zip(texts.json.to_pylist(), found.values, strict=True)
    return Categories(found.codes, [text and reading(orjson.loads(text), value) for text, value in pairs])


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
