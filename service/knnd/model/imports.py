"""How a file is to be read."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

Format = Literal["csv", "parquet", "jsonl", "npy"]
Mode = Literal["append", "replace"]
DecimalMark = Literal[".", ","]

DEFAULT_NA = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?")
_COLUMN = "A column's name, or its position counted from 0, with -1 the last."


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Format = Field("csv", description="`csv` reads any delimited text.")
    label: str | None = Field(None, description=f"{_COLUMN} By default a column named `label`, if there is one.")
    id: str | None = Field(None, description=f"{_COLUMN} Without it the index numbers the points.")
    features: list[str] = Field([], description="The columns that make the vector. By default the numeric ones.")
    exclude: list[str] = Field([], description="Columns that are kept as metadata although they are numeric.")
    drop: list[str] = Field([], description="Columns that are not stored at all.")
    na: list[str] = Field([], description=f"What marks a missing value, in place of {' '.join(DEFAULT_NA)}.")
    missing: Literal["error", "skip"] = Field("error", description="What to do with a row that lacks a feature.")
    delimiter: Annotated[str, Field(pattern=r"^([\t !#-~]|tab|\\t|whitespace)$")] | None = Field(
        None, description="One character, `tab`, or `whitespace` for any run of spaces and tabs."
    )
    encoding: Annotated[str, Field(max_length=40)] | None = Field(None, description="By default UTF-8.")
    decimal: DecimalMark | None = Field(None, description="The decimal mark. Giving it allows thousands separators.")
    header: bool | None = Field(None, description="Whether the table's first row names the columns.")
    skip_lines: Annotated[int, Field(ge=0, le=500)] = Field(0, description="Lines to ignore at the top of the file.")

    @property
    def markers(self) -> frozenset[str]:
        """The cells that count as missing."""
        return frozenset(["", *(marker.strip() for marker in self.na or DEFAULT_NA)])


class Job(NamedTuple):
    name: str
    options: ReadOptions
    mode: Mode | None
    settings: dict[str, Any]
