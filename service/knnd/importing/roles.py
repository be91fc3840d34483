"""Which column is the label, the id, a feature or metadata."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from knnd.errors import InvalidInputError
from knnd.importing import cells
from knnd.importing.table import Column, Selection, Table, place_of, position_of
from knnd.model import limits
from knnd.model.imports import DecimalMark, ReadOptions
from knnd.model.names import folded

Role = Literal["feature", "vector", "label", "id", "metadata", "ignored"]

_ROW_NAME = re.compile(
    r"(?i:(.*[ _.-])?id|index|idx|row[ _.]?(id|names?|no|number)|#|unnamed: 0(\.\d+)?|__index_level_\d+__)"
    r"|.*[a-z]I[dD]"
)
_COUNTED_ROWS = 10  # Fewer rows may count up by chance.


class Target(NamedTuple):
    """What an existing index expects."""

    dimension: int
    features: Sequence[str] | None


class Roles(NamedTuple):
    label: Column | None
    id: Column | None
    metadata: list[Column]
    excluded: list[Column]  # The part of the metadata that was asked for.
    selection: Selection

    def of(self, columns: list[Column]) -> dict[Column, Role]:
        roles: dict[Column, Role] = dict.fromkeys(columns, "ignored")
        roles.update(dict.fromkeys(self.metadata, "metadata"))
        roles.update(dict.fromkeys(self.selection.features, "vector" if self.selection.is_vector else "feature"))
        if self.id:
            roles[self.id] = "id"
        if self.label:
            roles[self.label] = "label"
        return roles


def assign(table: Table, options: ReadOptions, target: Target | None) -> Roles:
    by_name = {folded(column.name): column for column in table.columns}
    positions = {name: column.position for name, column in by_name.items()}
    named = {
        option: [_find(table, positions, option, reference) for reference in references if reference is not None]
        for option, references in _references(options).items()
    }
    spoken_for = _each_once(named)
    point_id, label = next(iter(named["id"]), None), next(iter(named["label"]), None)
    if label is None and by_name.get("label") not in spoken_for:
        label = by_name.get("label")
    free = [column for column in table.columns if column not in spoken_for and column is not label]
    features = _in_known_order(named["features"] or free, target, whole=bool(named["features"])) or named["features"]
    inferred = not features
    if inferred:
        features = _infer_features(table, free, options, target)
    dimension = _dimension(features, options, target)
    others = {*free, *named["exclude"]}.difference(features)
    metadata = [column for column in table.columns if column in others]
    kept = list(dict.fromkeys(column for column in (point_id, label, *metadata) if column))
    selection = Selection(features, dimension, kept, _decimal_mark(table, features, label, options), inferred)
    return Roles(label, point_id, metadata, named["exclude"], selection)


def expected_names(options: ReadOptions, target: Target | None) -> set[str]:
    """The folded names that a header should hold."""
    given = [name for names in _references(options).values() for name in names if name]
    return set(map(folded, [*given, *((target and target.features) or ())]))


def _references(options: ReadOptions) -> dict[str, Sequence[str | None]]:
    singles = {"label": [options.label], "id": [options.id]}
    return {**singles, "features": options.features, "exclude": options.exclude, "drop": options.drop}


def _find(table: Table, positions: dict[str, int], option: str, reference: str) -> Column:
    if (position := position_of(reference, positions)) is not None:
        return table.columns[position]
    width = len(table.columns)
    known = f"its columns are {_listed(table.columns)}"
    if not table.has_names:
        known = f"it has no header, so its columns go by position: 0 to {width - 1}, or -1 for the last"
    raise InvalidInputError(f"{option}: the file has no column {cells.quoted(reference)}; {known}", "unknown_column")


def _each_once(named: dict[str, list[Column]]) -> dict[Column, str]:
    """Only the id may serve as something else too."""
    option_of: dict[Column, str] = {}
    for option in ("label", "features", "exclude", "drop"):
        for column in named[option]:
            if column in option_of:
                name = cells.quoted(column.name)
                raise InvalidInputError(f"column {name} is named by {option_of[column]} and again by {option}")
            option_of[column] = option
    return {**dict.fromkeys(named["id"], "id"), **option_of}


def _in_known_order(columns: list[Column], target: Target | None, whole: bool) -> list[Column]:
    """The index's features, if they are all among `columns` (and with `whole`, nothing else is)."""
    if not target or not target.features or (whole and len(columns) != target.dimension):
        return []
    by_name = {folded(column.name): column for column in columns}
    found = [by_name[name] for name in map(folded, target.features) if name in by_name]
    return found if len(found) == target.dimension else []


def _infer_features(table: Table, free: list[Column], options: ReadOptions, target: Target | None) -> list[Column]:
    if vectors := [column for column in free if column.content == "vector"]:
        if len(vectors) > 1:
            raise InvalidInputError(f"{_listed(vectors)} all hold vectors; pick one with features", "ambiguous_file")
        return vectors
    if target and target.features and table.has_names:
        names = {folded(column.name) for column in free}
        lacking = next(name for name in target.features if folded(name) not in names)
        raise InvalidInputError(
            f"the index has the feature {cells.quoted(lacking)}, and the file has only {_listed(free)} to offer; "
            "if its columns are named differently, list them in the index's order with features",
            "unknown_column",
        )
    markers = options.markers
    numeric = [
        column
        for column in free
        if column.content == "number"
        and not _ROW_NAME.fullmatch(column.name)
        and not any(map(cells.is_code, cells.present(column.sample, markers)))
    ]
    if len(numeric) > 1 and numeric[0].position == 0 and _numbers_the_rows(table, target, len(numeric)):
        del numeric[0]
    if not numeric:
        problem = "has no rows" if not table.columns[0].sample else "has no column of numbers or vectors for features"
        raise InvalidInputError(f"the file {problem}; its columns are {_listed(table.columns)}", "no_features")
    return numeric


def _numbers_the_rows(table: Table, target: Target | None, numeric_count: int) -> bool:
    """Whether the first column does."""
    column = table.columns[0]
    if table.has_names and column.name == "column0":
        return True
    if column.syntax != "cell" or (target and target.dimension == numeric_count):
        return False
    rows = [(cell or "").strip() for cell in column.sample]
    counts = (list(map(str, range(start, start + len(rows)))) for start in (0, 1))
    return len(rows) >= _COUNTED_ROWS and rows in counts


def _dimension(features: list[Column], options: ReadOptions, target: Target | None) -> int:
    dimension = len(features)
    if vectors := [column for column in features if column.content == "vector"]:
        if len(features) > 1:
            raise InvalidInputError(f"features: {_listed(vectors[:1])} holds vectors, so it has to be the only one")
        lengths = map(cells.vector_length, cells.present(vectors[0].sample, options.markers)[:20])
        [(dimension, _)] = Counter(filter(None, lengths)).most_common(1)
    if target and dimension != target.dimension:
        raise InvalidInputError(
            f"the file has {dimension} features ({_listed(features)}), and the index has {target.dimension} "
            "dimensions; choose the columns with label, features or exclude",
            "wrong_dimension",
        )
    if dimension > limits.DIMENSION:
        raise InvalidInputError(f"the file has {dimension:,} features; an index has at most {limits.DIMENSION:,}")
    return dimension


def _decimal_mark(table: Table, features: list[Column], label: Column | None, options: ReadOptions) -> DecimalMark:
    """A comma if it is the first mark in the features, or else the label, that cannot separate thousands."""
    if options.decimal:
        return options.decimal
    columns = [
        column for column in (*features, label) if column and (column.content, column.syntax) == ("number", "cell")
    ]
    doubtful: dict[DecimalMark, tuple[int, Column, str]] = {}
    marks: tuple[tuple[DecimalMark, DecimalMark], ...] = (".", ","), (",", ".")
    for column in columns:
        for row, cell in enumerate(column.sample):
            for mark, other in marks:
                if cell and mark in cell and cells.is_number(cell):
                    if not re.fullmatch(cells.grouped_number(other), cell.strip()):
                        return mark
                    doubtful.setdefault(mark, (row, column, cell))
    if "," in doubtful and doubtful[","][1] is not label:
        row, column, cell = doubtful[","]
        raise InvalidInputError(
            f"{place_of(table, row, column)}: the comma in {cells.quoted(cell)} may mark decimals or thousands; "
            "give decimal=, for the first or decimal=. for the second",
            "ambiguous_file",
        )
    return "."


def _listed(columns: list[Column]) -> str:
    more = f" and {len(columns) - 12} more" if len(columns) > 12 else ""
    return ", ".join(cells.quoted(column.name) for column in columns[:12]) + more
