"""Notes on the columns of an import: choices that were made for the caller, and features that look like mistakes.

Options stand in backticks, after anything that is quoted from the file, so that each door can give them its own names.
"""

import re
from collections.abc import Iterator

import numpy as np

from knnd.importing import cells
from knnd.importing.source import SourceColumn, listed
from knnd.importing.step3_roles.inference import LATITUDE, LONGITUDE, is_row_name
from knnd.importing.step3_roles.roles import Roles
from knnd.model.arrays import Floats
from knnd.model.imports import Import
from knnd.model.settings import LP_METRICS, Settings

_SAMPLE_VALUES = 100_000
_COUNTED_ROWS = 10  # Fewer rows may be distinct by chance.
_ID_NAME = re.compile(r"(?i).*(id|key|code|number)|no\.?|nr\.?|.*[ _.](no|nr)\.?")
_SERIAL_DATES = 36_526, 51_136  # The years 2000 to 2039, as a spreadsheet counts days.
_OUTWEIGHS = 0.9  # Of the variance of all features.
_LEFT_OUT = {  # For each kind of column: why it is no feature, and the option that makes it one.
    "number": ("ids or codes", "features"),
    "boolean": ("booleans", "features"),
    "quoted": ("numbers in quotes", "features"),
    "other": ("text", "categorical"),
}


def on_columns(roles: Roles, empty: list[SourceColumn]) -> Iterator[str]:
    """What was left out of the features, unless the caller asked for that. `empty` columns were not stored."""
    if not roles.projection.inferred or roles.projection.is_vector:
        return
    unasked = set(roles.metadata).difference(roles.excluded, empty)
    kinds = {column: _kind(column) for column in roles.metadata if column in unasked}
    for kind, (reason, option) in _LEFT_OUT.items():
        if columns := [column for column in kinds if kinds[column] == kind]:
            advice = f"To bring them in, use `{option}`."
            yield f"Left out of the features as {reason}, and kept as metadata: {listed(columns)}. {advice}"


def on_features(roles: Roles, vectors: Floats, settings: Settings) -> Iterator[str]:
    """`vectors` has a column for each feature of the file."""
    projection = roles.projection
    if projection.is_vector:
        return
    features = projection.features
    if settings.metric == "haversine":
        if not (LATITUDE.search(features[0].name) or LONGITUDE.search(features[1].name)):
            yield f"{listed(features[:1])} was taken as the latitude, and {listed(features[1:])} as the longitude."
        return
    axes = [axis for axis, column in enumerate(features) if column not in projection.categorical]
    if not axes:
        return
    step = max(1, len(vectors) // max(100, _SAMPLE_VALUES // len(features)))
    sample = np.ma.masked_invalid(vectors[::step, axes].astype(np.float64))
    if projection.inferred and len(vectors) > 1:
        whole = [axes[at] for at in np.flatnonzero((sample == sample.round()).all(axis=0).filled(False))]
        if numbering := [features[axis] for axis in whole if _is_numbering(features[axis], vectors[:, axis], step)]:
            yield f"These features look like row numbers or ids: {listed(numbering)}. To leave them out, use `exclude`."
        if dates := [features[axis] for axis in whole if _are_serial_dates(vectors[::step, axis])]:
            yield f"These features look like dates that a spreadsheet wrote as numbers: {listed(dates)}."
    if (
        settings.scale == "none"
        and settings.metric in LP_METRICS
        and len(features) > 1
        and len(sample) >= _COUNTED_ROWS
    ):
        variances = sample.var(axis=0).filled(0)
        total = variances.sum() + len(projection.categorical)  # The columns of a category vary by less than 1 in all.
        if variances.max() > _OUTWEIGHS * total:
            name, share = listed([features[axes[variances.argmax()]]]), variances.max() / total
            advice = "An evaluation finds the `scale` that evens them out."
            yield f"{name} outweighs the other features, with {share:.0%} of the variance. {advice}"


def on_index(roles: Roles, request: Import, old: Settings, new: Settings, had_labels: bool) -> Iterator[str]:
    """Where the file and an index that was there before may not suit each other. `metadata` may hold labels."""
    if had_labels and not roles.label and not any(column.name == "metadata" for column in roles.metadata):
        name = cells.quoted(old.label_column or "label")
        yield f"The file has no column {name}, so its points have no label. To name one, use `label`."
    if request.mode != "replace" or new.features != old.features:
        return
    if old.features and not request.features and not roles.projection.is_vector:
        unasked = (column for column in roles.metadata if column not in roles.excluded)
        if numbers := [column for column in unasked if column.content == "number" and not is_row_name(column)]:
            yield f"Not among the features, so kept as metadata: {listed(numbers)}. `mode=recreate` takes new ones."
    if old.scale in ("standard", "minmax") and old.divisors and request.scale is None:
        yield "The scale is still that of the earlier points. `scale` fits it afresh."
    if old.imputes and old.medians and request.missing != "impute":
        yield "The medians are still those of the earlier points. `missing=impute` fits them afresh."


def on_points(replaced: int, removed: int) -> Iterator[str]:
    if replaced:
        yield f"{replaced:,} of the rows replaced a stored point with the same id."
    if removed:
        yield f"The index's earlier points, {removed:,} in all, were removed."


def _kind(column: SourceColumn) -> str:
    if column.content != "other":
        return column.content
    unquoted = [cell.strip('"') for cell in column.sample if cell]
    return "quoted" if cells.content_of(unquoted) == "number" else "other"


def _is_numbering(column: SourceColumn, values: Floats, step: int) -> bool:
    """Whether whole numbers are distinct, and either leave few gaps or have a name such as `customerid`."""
    sample = values[::step]
    if len(np.unique(sample)) < len(sample):
        return False
    return bool(_ID_NAME.fullmatch(column.name)) or bool(
        len(values) >= _COUNTED_ROWS and np.ptp(values) < 1.1 * len(values)
    )


def _are_serial_dates(values: Floats) -> bool:
    return bool(_SERIAL_DATES[0] <= np.nanmin(values) < np.nanmax(values) <= _SERIAL_DATES[1])
