"""Which column is the label, the id, a feature or metadata."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

from knnd.errors import InvalidInputError, Option
from knnd.importing import cells
from knnd.importing.source import Projection, Source, SourceColumn, listed, position_of, refusal
from knnd.importing.step2_parse.decimal_mark import decimal_mark
from knnd.model import limits
from knnd.model.imports import ReadOptions
from knnd.model.names import folded

Role = Literal["feature", "vector", "label", "id", "metadata", "ignored"]

_ROW_NAME = re.compile(
    r"(?i:(.*[ _.-])?id|index|idx|row[ _.]?(id|names?|no|number)|#|unnamed: 0(\.\d+)?|__index_level_\d+__)"
    r"|.*[a-z]I[dD]"
)
LATITUDE = re.compile(r"(?i:latitud|(?<![a-z])lat(?![a-z]))|[a-z]Lat(?![a-z])")
LONGITUDE = re.compile(r"(?i:longitud|(?<![a-z])(lon|lng|long)(?![a-z]))|[a-z](Lon|Lng|Long)(?![a-z])")
_COUNTED_ROWS = 10  # Fewer rows may count up by chance.


class IndexSchema(NamedTuple):
    """What the index expects of a file. A new one has no dimension yet."""

    dimension: int | None = None
    features: Sequence[str] | None = None
    metric: str | None = None
    categorical: Sequence[str] = ()
    label: str | None = None  # The names of these columns in earlier files.
    id: str | None = None
    replaced: bool = False  # Whether the file takes the place of all points.
    is_binding: bool = True  # Otherwise the file may bring other features.

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        dimension = len(settings["features"] or ()) or settings["dimension"]
        return cls(
            dimension, *map(settings.__getitem__, ("features", "metric", "categorical", "label_column", "id_column"))
        )


class Roles(NamedTuple):
    """What becomes of the columns of a file."""

    label: SourceColumn | None
    id: SourceColumn | None
    metadata: list[SourceColumn]
    excluded: list[SourceColumn]  # The part of the metadata that was asked for.
    projection: Projection
    parsed: list[SourceColumn]  # Those whose cells are JSON.

    def of(self, columns: list[SourceColumn]) -> dict[SourceColumn, Role]:
        roles: dict[SourceColumn, Role] = dict.fromkeys(columns, "ignored")
        roles.update(dict.fromkeys(self.metadata, "metadata"))
        roles.update(dict.fromkeys(self.projection.features, "vector" if self.projection.is_vector else "feature"))
        if self.id:
            roles[self.id] = "id"
        if self.label:
            roles[self.label] = "label"
        return roles


def assign(source: Source, options: ReadOptions, schema: IndexSchema) -> Roles:
    by_name = {folded(column.name): column for column in source.columns}
    positions = {name: column.position for name, column in by_name.items()}
    named = {
        option: [_find(source, positions, option, reference) for reference in references if reference is not None]
        for option, references in _references(options).items()
    }
    spoken_for = _each_once(named)
    known = set(map(folded, schema.features or ()))
    offered = {name for name, column in by_name.items() if spoken_for.get(column) in (None, "categorical")}
    is_same = known and known <= offered and {folded(column.name) for column in named["categorical"]} <= known
    if not schema.is_binding and (named["features"] or not is_same):
        schema, known = IndexSchema(metric=schema.metric, label=schema.label, id=schema.id), set()

    def by_default(*names: str | None) -> SourceColumn | None:
        found = (by_name.get(folded(name)) for name in names if name and source.has_names)
        return next((column for column in found if column and column not in spoken_for), None)

    label = next(iter(named["label"]), None) or by_default(schema.label, "label")
    point_id = next(iter(named["id"]), None) or by_default(schema.id)
    free = [
        column
        for column in source.columns
        if spoken_for.get(column, "categorical") == "categorical"
        and column is not label
        and (column is not point_id or folded(column.name) in known)
    ]
    features = _in_known_order(named["features"] or free, schema, whole=bool(named["features"])) or named["features"]
    inferred = not features
    if inferred:
        features = _infer_features(source, free, named["categorical"], options, schema)
    features = list(dict.fromkeys([*features, *named["categorical"]]))
    features = _in_known_order(features, schema, whole=True) or features
    if schema.metric == "haversine" and not schema.features and _is_longitude_first(features):
        features = features[::-1]
    dimension = _dimension(features, options, schema)
    # Each feature goes by the index's name for its position, unless the file's own names take their place.
    names = [column.name for column in features] if schema.replaced and source.has_names else schema.features or ()
    were_categorical = set(map(folded, schema.categorical))
    stays_categorical = {
        column for column, name in zip(features, names, strict=False) if folded(name) in were_categorical
    }
    categorical = [column for column in features if column in stays_categorical or column in named["categorical"]]
    others = {*free, *named["exclude"]}.difference(features)
    metadata = [column for column in source.columns if column in others]
    kept = list(dict.fromkeys(column for column in (point_id, label, *categorical, *metadata) if column))
    projection = Projection(
        features,
        dimension,
        kept,
        options.decimal or decimal_mark(source, [column for column in features if column not in categorical], label),
        inferred,
        categorical,
    )
    return Roles(label, point_id, metadata, named["exclude"], projection, named["parse_json"])


def likely_label(source: Source, roles: Roles) -> SourceColumn | None:
    """Tables tend to end in their label. This is only ever proposed, never used unasked."""
    last = source.columns[-1]
    is_spare = last in roles.metadata and last not in roles.excluded
    return last if is_spare and roles.projection.inferred and not roles.label else None


def is_row_name(column: SourceColumn) -> bool:
    return column.is_index or bool(_ROW_NAME.fullmatch(column.name))


def expected_names(options: ReadOptions, schema: IndexSchema) -> set[str]:
    """The folded names that a header should hold."""
    given = [name for names in _references(options).values() for name in names if name]
    return set(map(folded, [*given, *(schema.features or ()), *filter(None, (schema.label, schema.id))]))


def _references(options: ReadOptions) -> dict[str, Sequence[str | None]]:
    singles: dict[str, Sequence[str | None]] = {"label": [options.label], "id": [options.id]}
    return singles | {
        option: getattr(options, option) for option in ("features", "categorical", "exclude", "drop", "parse_json")
    }


def _find(source: Source, positions: dict[str, int], option: str, reference: str) -> SourceColumn:
    if (position := position_of(reference, positions)) is not None:
        return source.columns[position]
    width = len(source.columns)
    known = f"its columns are {listed(source.columns)}"
    if not source.has_names:
        known = f"it has no header, so its columns go by position: 0 to {width - 1}, or -1 for the last"
    problem = f": the file has no column {cells.quoted(reference)}; {known}"
    raise InvalidInputError((Option(option), problem), "unknown_column")


def _each_once(named: dict[str, list[SourceColumn]]) -> dict[SourceColumn, str]:
    """Only the id may serve as something else too, and a feature may be categorical."""
    option_of: dict[SourceColumn, str] = {}
    for option in ("label", "features", "categorical", "exclude", "drop"):
        for column in named[option]:
            if column in option_of and (option_of[column], option) != ("features", "categorical"):
                name = cells.quoted(column.name)
                raise InvalidInputError(
                    (f"column {name} is named by ", Option(option_of[column]), " and again by ", Option(option))
                )
            option_of[column] = option
    return {**dict.fromkeys(named["id"], "id"), **option_of}


def _in_known_order(columns: list[SourceColumn], schema: IndexSchema, whole: bool) -> list[SourceColumn]:
    """The index's features, if they are all among `columns` (and with `whole`, nothing else is)."""
    if not schema.features or (whole and len(columns) != schema.dimension):
        return []
    by_name = {folded(column.name): column for column in columns}
    found = [by_name[name] for name in map(folded, schema.features) if name in by_name]
    return found if len(found) == schema.dimension else []


def _infer_features(
    source: Source, free: list[SourceColumn], categorical: list[SourceColumn], options: ReadOptions, schema: IndexSchema
) -> list[SourceColumn]:
    if vectors := [column for column in free if column.content == "vector"]:
        if len(vectors) > 1:
            raise refusal(f"{listed(vectors)} all hold vectors", "pick one with `features`", "ambiguous_file")
        return vectors
    if schema.features and source.has_names:
        names = {folded(column.name) for column in free}
        lacking = next(name for name in schema.features if folded(name) not in names)
        raise refusal(
            f"the index has the feature {cells.quoted(lacking)}, and the file has only {listed(free)} to offer",
            "if its columns are named differently, list them in the index's order with `features`",
            "unknown_column",
        )
    if schema.categorical:  # The file has no header, so its columns go by position.
        return free
    markers, offered = options.markers, free
    free = [column for column in free if column not in categorical]
    for column in free:
        if column.content == "other" and cells.resemble_vectors(present := cells.present(column.sample, markers)):
            raise refusal(
                f"column {listed([column])} seems to hold vectors, such as {cells.quoted(present[0])}",
                "write them as [0.1, 0.2], or keep the column as metadata with `exclude`",
                "ambiguous_file",
            )
    numeric = [
        column
        for column in free
        if column.content == "number"
        and not is_row_name(column)
        and not any(map(cells.is_code, cells.present(column.sample, markers)))
    ]
    is_mixed = bool(categorical) or options.missing == "impute"  # The caller wants more than the plain numbers.
    booleans = [column for column in free if column.content == "boolean" and is_mixed and not schema.dimension]
    count = len(numeric) + len(categorical) + len(booleans)
    if count > 1 and numeric and numeric[0].position == 0 and _numbers_the_rows(source, schema, count):
        del numeric[0]
    if not count:
        problem = "has no rows" if not source.columns[0].sample else "has no column of numbers or vectors for features"
        raise InvalidInputError(f"the file {problem}; its columns are {listed(source.columns)}", "no_features")
    chosen = {*numeric, *categorical, *booleans}
    return [column for column in offered if column in chosen]


def _is_longitude_first(features: list[SourceColumn]) -> bool:
    names = [column.name for column in features]
    is_in_order = LATITUDE.search(names[0]) and LONGITUDE.search(names[-1])
    return len(names) == 2 and not is_in_order and bool(LONGITUDE.search(names[0]) or LATITUDE.search(names[1]))


def _numbers_the_rows(source: Source, schema: IndexSchema, numeric_count: int) -> bool:
    """Whether the first column only numbers the rows, and so is no feature."""
    column = source.columns[0]
    if source.has_names and column.name == "column0":
        return True
    if column.syntax != "cell" or schema.dimension == numeric_count:
        return False
    rows = [(cell or "").strip() for cell in column.sample]
    counts = (list(map(str, range(start, start + len(rows)))) for start in (0, 1))
    return len(rows) >= _COUNTED_ROWS and rows in counts


def _dimension(features: list[SourceColumn], options: ReadOptions, schema: IndexSchema) -> int:
    dimension = len(features)
    if vectors := [column for column in features if column.content == "vector"]:
        if len(features) > 1:
            raise refusal(
                f"{listed(vectors[:1])} holds vectors", "it has to be the only one of `features`", "invalid_input"
            )
        lengths = map(cells.vector_length, cells.present(vectors[0].sample, options.markers)[:20])
        [(dimension, _)] = Counter(filter(None, lengths)).most_common(1)
    if schema.dimension and dimension != schema.dimension:
        raise refusal(
            f"the file has {dimension} features ({listed(features)}), and the index has {schema.dimension} dimensions",
            "choose the columns with `label`, `features` or `exclude`",
            "wrong_dimension",
        )
    if dimension > limits.DIMENSION:
        raise InvalidInputError(f"the file has {dimension:,} features; an index has at most {limits.DIMENSION:,}")
    return dimension
