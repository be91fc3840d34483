"""Settling the roles, from the options, the index and the file."""

from collections import Counter

from knnd.errors import InvalidInputError
from knnd.importing import cells
from knnd.importing.source import Projection, Source, SourceColumn, listed, refusal
from knnd.importing.step2_parse.decimal_mark import decimal_mark
from knnd.importing.step3_roles.inference import infer_features, is_longitude_first
from knnd.importing.step3_roles.references import named_columns, option_of_each
from knnd.importing.step3_roles.roles import Roles
from knnd.importing.step3_roles.schema import IndexSchema
from knnd.model import limits
from knnd.model.imports import ReadOptions
from knnd.model.names import folded


def assign(source: Source, options: ReadOptions, schema: IndexSchema) -> Roles:
    """Give each column its role: as the options say, then as the index expects, then by what it holds."""
    by_name = {folded(column.name): column for column in source.columns}
    named = named_columns(source, options)
    spoken_for = option_of_each(named)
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
        features = infer_features(source, free, named["categorical"], options, schema)
    features = list(dict.fromkeys([*features, *named["categorical"]]))
    features = _in_known_order(features, schema, whole=True) or features
    if schema.metric == "haversine" and not schema.features and is_longitude_first(features):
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


def _in_known_order(columns: list[SourceColumn], schema: IndexSchema, whole: bool) -> list[SourceColumn]:
    """The index's features, if they are all among `columns` (and with `whole`, nothing else is)."""
    if not schema.features or (whole and len(columns) != schema.dimension):
        return []
    by_name = {folded(column.name): column for column in columns}
    found = [by_name[name] for name in map(folded, schema.features) if name in by_name]
    return found if len(found) == schema.dimension else []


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
