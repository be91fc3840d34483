"""The columns that an import's options refer to, by name or by position."""

from collections.abc import Sequence

from knnd.errors import InvalidInputError, Option
from knnd.importing import cells
from knnd.importing.source import Source, SourceColumn, listed, position_of
from knnd.importing.step3_roles.schema import IndexSchema
from knnd.model.imports import ReadOptions
from knnd.model.names import folded


def named_columns(source: Source, options: ReadOptions) -> dict[str, list[SourceColumn]]:
    """The columns that each option names."""
    positions = {folded(column.name): column.position for column in source.columns}
    return {
        option: [_find(source, positions, option, reference) for reference in references if reference is not None]
        for option, references in _references(options).items()
    }


def option_of_each(named: dict[str, list[SourceColumn]]) -> dict[SourceColumn, str]:
    """The option that names each column. Only the id may be named by two, and a feature may be categorical."""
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
