"""What the columns' names and cells suggest where no option says."""

import re

from knnd.errors import InvalidInputError
from knnd.importing import cells
from knnd.importing.source import Source, SourceColumn, listed, refusal
from knnd.importing.step3_roles.roles import Roles
from knnd.importing.step3_roles.schema import IndexSchema
from knnd.model.imports import ReadOptions
from knnd.model.names import folded

_ROW_NAME = re.compile(
    r"(?i:(.*[ _.-])?id|index|idx|row[ _.]?(id|names?|no|number)|#|unnamed: 0(\.\d+)?|__index_level_\d+__)"
    r"|.*[a-z]I[dD]"
)
LATITUDE = re.compile(r"(?i:latitud|(?<![a-z])lat(?![a-z]))|[a-z]Lat(?![a-z])")
LONGITUDE = re.compile(r"(?i:longitud|(?<![a-z])(lon|lng|long)(?![a-z]))|[a-z](Lon|Lng|Long)(?![a-z])")
_COUNTED_ROWS = 10  # Fewer rows may count up by chance.


def infer_features(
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
    markers, undecided = options.markers, [column for column in free if column not in categorical]
    for column in undecided:
        if column.content == "other" and cells.resemble_vectors(present := cells.present(column.sample, markers)):
            raise refusal(
                f"column {listed([column])} seems to hold vectors, such as {cells.quoted(present[0])}",
                "write them as [0.1, 0.2], or keep the column as metadata with `exclude`",
                "ambiguous_file",
            )
    numeric = [
        column
        for column in undecided
        if column.content == "number"
        and not is_row_name(column)
        and not cells.are_codes(cells.present(column.sample, markers))
    ]
    is_mixed = bool(categorical) or options.missing == "impute"  # The caller wants more than the plain numbers.
    booleans = [column for column in undecided if column.content == "boolean" and is_mixed and not schema.dimension]
    count = len(numeric) + len(categorical) + len(booleans)
    if count > 1 and numeric and numeric[0].position == 0 and _numbers_the_rows(source, schema, count):
        del numeric[0]
    if not count:
        problem = "has no rows" if not source.columns[0].sample else "has no column of numbers or vectors for features"
        raise InvalidInputError(f"the file {problem}; its columns are {listed(source.columns)}", "no_features")
    chosen = {*numeric, *categorical, *booleans}
    return [column for column in free if column in chosen]


def likely_label(source: Source, roles: Roles) -> SourceColumn | None:
    """Tables tend to end in their label. This is only ever proposed, never used unasked."""
    last = source.columns[-1]
    is_spare = last in roles.metadata and last not in roles.excluded
    return last if is_spare and roles.projection.inferred and not roles.label else None


def is_row_name(column: SourceColumn) -> bool:
    return column.is_index or bool(_ROW_NAME.fullmatch(column.name))


def is_longitude_first(features: list[SourceColumn]) -> bool:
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
