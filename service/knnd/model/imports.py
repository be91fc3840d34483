"""Importing a file."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from knnd.model.fields import InPython, Request, Result, examples
from knnd.model.settings import Divisor, IndexOptions, ScaleName

Format = Literal["csv", "parquet", "jsonl", "json", "npy", "xlsx"]
Mode = Literal["append", "replace", "recreate"]
DecimalMark = Literal[".", ","]

DEFAULT_NA = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?")
_COLUMN = "A column's name, or its position counted from 0, with -1 the last."


# A position may come as a number, and one value may stand for a list of it, as in a query string.
_AS_TEXT = BeforeValidator(lambda given: str(given) if type(given) is int else given)
_AS_LIST = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
ColumnName = Annotated[str | None, _AS_TEXT, InPython("str | int | None")]
ColumnNames = Annotated[list[Annotated[str, _AS_TEXT]], _AS_LIST, InPython("Sequence[str | int] | None")]


def _divisors(given: Any) -> Any:
    return given.split(",") if isinstance(given, str) and given[:1].isdigit() else given


class ReadOptions(Request):
    """How a file is to be read."""

    format: Format = Field("csv", description="`csv` reads any delimited text.")
    sheet: ColumnName = Field(None, description="A workbook's sheet, by name or position. By default the first.")
    label: ColumnName = Field(None, description=f"{_COLUMN} By default the index's label column, or one named `label`.")
    id: ColumnName = Field(
        None, description=f"{_COLUMN} By default the index's id column, or else the points are numbered."
    )
    features: ColumnNames = Field([], description="The columns that make the vector. By default the numeric ones.")
    categorical: ColumnNames = Field([], description="Columns that are features, and whose values are categories.")
    exclude: ColumnNames = Field([], description="Columns that are kept as metadata although they are numeric.")
    drop: ColumnNames = Field([], description="Columns that are not stored at all.")
    parse_json: ColumnNames = Field([], description="Columns of delimited text whose cells are JSON values.")
    na: ColumnNames = Field([], description=f"What marks a missing value, in place of {' '.join(DEFAULT_NA)}.")
    missing: Literal["error", "skip", "impute"] | None = Field(
        None, description="What to do with a row that lacks a feature. By default `error`, unless the index imputes."
    )
    delimiter: Annotated[str, Field(pattern=r"^([\t !#-~]|tab|\\t|whitespace)$")] | None = Field(
        None, description="One character, `tab`, or `whitespace` for any run of spaces and tabs."
    )
    quote: Literal["double", "none"] | None = Field(None, description="`none` reads quotation marks as plain text.")
    encoding: Annotated[str, Field(max_length=40)] | None = Field(None, description="By default UTF-8.")
    decimal: DecimalMark | None = Field(None, description="The decimal mark. Giving it allows thousands separators.")
    header: bool | None = Field(None, description="Whether the table's first row names the columns.")
    skip_lines: Annotated[int, Field(ge=0, le=500)] = Field(0, description="Lines to ignore at the top of the file.")

    @property
    def separator(self) -> str | None:
        """The delimiter as a character."""
        return self.delimiter and {"tab": "\t", "\\t": "\t", "whitespace": " "}.get(self.delimiter, self.delimiter)

    @property
    def is_json(self) -> bool:
        return self.format in ("json", "jsonl")

    @property
    def markers(self) -> frozenset[str]:
        """The cells that count as missing."""
        return frozenset(["", *(marker.strip() for marker in self.na or DEFAULT_NA)])


class Import(ReadOptions, IndexOptions):
    """Store a file's rows. Settings apply to the index, whether it is new or not; `features` picks columns."""

    mode: Mode | None = Field(
        None,
        description="Needed if the index has points and the file's ids are not used. `recreate` allows other columns.",
    )
    preview: bool = Field(False, description="Store nothing; report the columns, their roles and the first rows.")
    scale: Annotated[ScaleName | list[Divisor] | None, BeforeValidator(_divisors)] = Field(
        None, description="Divide each number by its deviation, by its range, or by divisors such as `1,10`."
    )

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that were given."""
        return self.model_dump(
            include=set(IndexOptions.model_fields) - {"features", "categorical", "missing"}, exclude_none=True
        )


class ImportedColumn(Result):
    """What became of one column of the file."""

    name: str
    role: Literal["feature", "vector", "label", "id", "metadata", "ignored"]


class ImportedClass(Result):
    """One value of the label, and how many of the file's rows have it."""

    label: Any
    count: int


class Imported(Result):
    """What an import stored, or would store."""

    model_config = examples(
        {
            "imported": 149,
            "added": 149,
            "replaced": 0,
            "skipped": 1,
            "count": 149,
            "dimension": 1,
            "columns": [{"name": "petal_length", "role": "feature"}, {"name": "species", "role": "label"}],
            "classes": [{"label": "setosa", "count": 75}, {"label": "virginica", "count": 74}],
            "notes": [],
        }
    )

    imported: int
    added: int = Field(description="Imported rows that are new points.")
    replaced: int = Field(description="Imported rows that took the place of a point with the same id.")
    skipped: int = Field(description="Rows that lack a feature, under `missing=skip`.")
    count: int = Field(description="The index's new size.")
    dimension: int
    columns: list[ImportedColumn]
    classes: list[ImportedClass] | None = Field(None, description="The file's labels, the commonest first.")
    notes: list[str] = Field(description="What a person should check.")
    rows: list[list[str | None]] | None = Field(None, description="In a preview: the first rows, as text.")
    categorical: list[str] | None = Field(None, description="In a preview: the features that are categories.")
    likely_label: str | None = Field(None, description="In a preview without a label: a column to propose as one.")
