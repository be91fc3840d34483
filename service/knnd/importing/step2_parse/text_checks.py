"""Refusals of delimited text that splits into equal rows, and still is not the table that it seems to be."""

import re
from collections.abc import Iterable

from knnd.errors import InvalidInputError, Option
from knnd.importing import cells
from knnd.importing.source import SourceColumn, refusal
from knnd.importing.step2_parse.text_rows import TextRow

_VECTOR_START = re.compile(r"\s*(?:\w*\()?[\[({](?:np\.\w+\()?\s*[-+]?\.?[0-9][-+0-9.eE]*\)?\s*")
_VECTOR_END = re.compile(r"\s*(?:np\.\w+\()?[-+]?\.?[0-9][-+0-9.eE]*\s*[\])}]+\s*")


def refuse_other_formats(head: list[TextRow]) -> None:
    first = [row.cells[0].strip().lower() for row in head]
    if "@data" in first:
        skip = Option("skip_lines", str(head[first.index("@data")].number + 1))
        problem = "the file is ARFF, whose declarations are not read; "
        raise InvalidInputError((problem, skip, " reads its data, with the columns by position"), "invalid_file")
    if re.match(r'\[?\s*\{\s*"[^"]*"\s*:|\[\s*\{?$|\[\[', first[0]):
        advice = "`format=json` reads an array, and `format=jsonl` one object to a line"
        raise refusal("the file is JSON", advice, "invalid_file")


def refuse_split_vectors(head: list[TextRow]) -> None:
    row = head[-1]
    opening = next((at for at, cell in enumerate(row.cells) if _VECTOR_START.fullmatch(cell)), len(row.cells))
    is_open = opening < len(row.cells) and not cells.vector_length(row.cells[opening])
    if is_open and any(map(_VECTOR_END.fullmatch, row.cells[opening + 1 :])):
        problem = f"line {row.line} has a vector ({cells.quoted(row.cells[opening])}) that the delimiter cuts up"
        raise refusal(problem, "put it in quotation marks, or name the right `delimiter`", "invalid_file")


def refuse_rows_in_a_cell(rows: Iterable[TextRow], delimiter: str, columns: list[SourceColumn]) -> None:
    """Two stray quotation marks make one cell of all the lines between them."""
    numeric = [column.position for column in columns if column.content in ("number", "vector")]
    for row in rows:
        if not any("\n" in cell and delimiter in cell for cell in row.cells):
            continue
        lines = [line.split(delimiter) for line in delimiter.join(row.cells).split("\n")]
        whole = (line for line in lines if len(line) == len(columns))
        if sum(all(cells.content_of([line[at]]) != "other" or not line[at] for at in numeric) for line in whole) > 1:
            raise refusal(
                f"line {row.line} has a quotation mark that makes one cell of lines that look like rows",
                "`quote=none` reads such marks as plain text, and `quote=double` keeps the cell",
                "ambiguous_file",
            )
