"""Records, which name their features: read from a request as columns, or as queries."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from knnd.engine import inputs
from knnd.errors import InvalidInputError, Place
from knnd.model.arrays import Floats
from knnd.model.names import folded, spellings
from knnd.model.settings import Settings
from knnd.resources import reservation
from knnd.search.space import Space
from knnd.store.features.columns import Categories, FeatureColumns, category_key
from knnd.store.features.encoder import Encoder
from knnd.store.protocol import State

Record = dict[str, Any]

_NUMBERS = frozenset({float, int, bool})


class Read(NamedTuple):
    """Some records' features, and the same records with each feature under the index's own spelling."""

    features: FeatureColumns
    records: list[Record]


def vector(value: Any, state: State) -> Floats:
    """One record as a query: a matrix of one row."""
    if (row := _plain_row(value, Encoder.of(state.settings))) is not None:
        return row
    try:
        return vectors([value], state)
    except InvalidInputError as error:
        error.relocate(lambda _: Place("record"))
        raise


def vectors(value: Any, state: State) -> Floats:
    """Records as queries. Keys that are no features are ignored."""
    settings, encoder = state.settings, Encoder.of(state.settings)
    columns = FeatureColumns.concatenate(
        list(inputs.by_slice("records", value, lambda some: read(some, settings).features))
    )
    if settings.categorical:  # A short record may stand for a long vector.
        reservation.hold(len(columns) * settings.dimension * 8)
    return encoder.vectors(columns)


def check_one_kind_of_queries(request: Any) -> None:
    if (request.vectors is None) + (request.records is None) + (request.ids is None) != 2:
        raise InvalidInputError("give either vectors or ids, or records")


def vectors_of(request: Any, state: State) -> Floats:
    """The queries of a request that has `vectors` or `records`."""
    if request.records is None:
        return inputs.vectors(request.vectors, state)
    if request.vectors is not None:
        raise InvalidInputError("give either vectors or records")
    return vectors(request.records, state)


def checked_vectors_of(request: Any, state: State, space: Space) -> Floats:
    """As `vectors_of`, ready for a search."""
    with errors_as_given(request):
        return space.checked(vectors_of(request, state))


@contextmanager
def errors_as_given(request: Any) -> Iterator[None]:
    """Make an error about a vector name the record instead, if the request has records."""
    try:
        yield
    except InvalidInputError as error:
        if request.records is not None:
            error.relocate(as_records)
        raise


def as_records(place: Place) -> Place:
    """Where an error about vectors lies, if they came as records."""
    return Place("records", place.row) if place.field == "vectors" else place


def targets(value: Any, fields: Sequence[str], state: State) -> list[list[Any]]:
    """What each record holds of these fields. The label may go by its column's name."""

    def target(record: Record, field: str, row: int) -> Any:
        if field in record:
            return record[field]
        column = state.settings.label_column if field == "label" else None
        if column in record:
            return record[column]
        if not (keys := spellings(column, record)):
            raise _refusal(row, f"lacks the target {column or field!r}; add it, or give `labels`")
        return record[keys[0]]

    def convert(some: list[Any]) -> list[list[Any]]:
        return [[target(record, field, row) for field in fields] for row, record in enumerate(some)]

    return [row for part in inputs.by_slice("records", value, convert) for row in part]


def read(records: list[Any], settings: Settings) -> Read:
    """The features of these records. An error names the record at fault."""
    if not (names := settings.features):
        problem = f" needs names for the features, and index {settings.name} has none; set `features`, or send vectors"
        raise InvalidInputError((Place("records"), problem), "no_features")
    encoder = Encoder.of(settings)
    try:
        columns = _columns(records, names, encoder)
    except (KeyError, TypeError):
        known = {folded(name): name for name in names}
        records = [_respelled(record, row, known) for row, record in enumerate(records)]
        columns = _columns(records, names, encoder)
    encoder.check_complete(columns, "records")
    return Read(columns, records)


def _columns(records: list[Record], names: list[str], encoder: Encoder) -> FeatureColumns:
    numbers = np.empty((len(records), len(encoder.numeric)))
    for column, position in enumerate(encoder.numeric):
        numbers[:, column] = _numbers(records, names[position])
    return FeatureColumns(numbers, {at: _categories(records, names[at]) for at in encoder.categorical})


def _plain_row(record: Any, encoder: Encoder) -> Floats | None:
    """The vector of a record that has nothing unusual, or else None. Arrays would cost more than the search."""
    settings = encoder.settings
    if not (names := settings.features):
        return None
    row = np.zeros((1, settings.dimension))
    cells = row.data.cast("B").cast("d")
    try:
        for column, position in enumerate(encoder.numeric):
            value = record[names[position]]
            cells[column] = encoder.fills[column] if value is None and settings.imputes else value
        for position, column_of in encoder.column_of.items():
            value = record[names[position]]
            if value is None and not settings.imputes:
                return None
            cells[column_of[category_key(value)]] = 1
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return row


def _respelled(record: Any, row: int, known: dict[str, str]) -> Record:
    """As in a file, case and surrounding spaces do not count in a name."""
    if not isinstance(record, dict):
        raise InvalidInputError((Place("records", row), " must be an object"), "invalid_record")
    respelled = dict(record)
    for key in record:
        if (name := known.get(folded(key), key)) not in record:
            if name in respelled:
                raise _refusal(row, f"names the feature {name!r} twice")
            respelled[name] = respelled.pop(key)
    for name in known.values():
        if name not in respelled:
            raise InvalidInputError((Place("records", row), f" lacks the feature {name!r}"), "missing_feature")
    return respelled


def _numbers(records: list[Record], name: str) -> Floats:
    """A feature's numbers and booleans, with NaN for each null."""
    gap = math.nan
    cells = [gap if cell is None else cell for cell in map(itemgetter(name), records)]
    with suppress(struct.error):
        numbers = np.frombuffer(struct.pack(f"{len(cells)}d", *cells))
        if all(records[row][name] is None for row in np.flatnonzero(~np.isfinite(numbers)).tolist()):
            return numbers
    row = next(row for row, record in enumerate(records) if not (record[name] is None or _is_number(record[name])))
    advice = "; for text, make the feature `categorical`" if isinstance(cells[row], str) else ""
    raise _refusal(row, f"needs a finite number or a boolean for {name!r}{advice}")


def _categories(records: list[Record], name: str) -> Categories:
    cells = list(map(itemgetter(name), records))
    try:
        values = list(dict.fromkeys(cells))
    except TypeError:
        values = cells
    if bad := [value for value in values if not (value is None or isinstance(value, str) or _is_storable(value))]:
        row = next(row for row, cell in enumerate(cells) if cell is bad[0])
        raise _refusal(row, f"needs a string, a finite number or a boolean for {name!r}")
    keys: Sequence[Any] = cells
    distinct: Sequence[Any] = values
    if (0 in values or 1 in values) and {bool} < set(map(type, cells)):  # Python takes true for 1.
        keys = [(cell, type(cell)) for cell in cells]
        distinct = list(dict.fromkeys(keys))
        values = [cell for cell, _ in distinct]
    code_of = {key: code for code, key in enumerate(distinct)}
    return Categories(np.fromiter(map(code_of.__getitem__, keys), np.int32, len(cells)), values)


def _is_number(cell: Any) -> bool:
    try:
        return type(cell) in _NUMBERS and math.isfinite(cell)
    except OverflowError:
        return False


def _is_storable(cell: Any) -> bool:
    return _is_number(cell) and (type(cell) is not int or abs(cell) < 2**63)


def _refusal(row: int, problem: str) -> InvalidInputError:
    return InvalidInputError((Place("records", row), f" {problem}"), "invalid_record")
