"""One column's cells as JSON values of one type, with a note on each way in which that changed them."""

import pyarrow as pa
import pyarrow.compute as pc

from knnd.errors import InvalidInputError
from knnd.importing import cells
from knnd.importing.source import SourceColumn, listed, place_of
from knnd.importing.step3_roles.roles import Roles
from knnd.importing.step4_vectors import Dataset
from knnd.importing.step5_metadata import json_values
from knnd.importing.step5_metadata.json_values import Values, WrongCellError
from knnd.importing.step5_metadata.stored_types import StoredType
from knnd.model.imports import ReadOptions

_EXPECTED = {"number": "a plain number", "boolean": "true or false"}


class ColumnReader:
    """Converts the kept columns of a dataset, and collects the notes."""

    def __init__(self, dataset: Dataset, roles: Roles, options: ReadOptions) -> None:
        self.dataset, self.roles, self.options = dataset, roles, options
        self.notes: list[str] = []

    def distinct_values(self, column: SourceColumn, stored: StoredType | None) -> tuple[Values, pa.Array]:
        """The distinct values, since a label has few, and each point's position among them."""
        encoded = self.dataset.kept[column].combine_chunks().dictionary_encode(null_encoding="encode")
        distinct, positions = encoded.dictionary, encoded.indices
        if column.syntax == "cell" and column not in self.roles.parsed:
            return self._of_cells(column, distinct, positions, stored), positions
        found = self.as_written(column, distinct)
        try:
            if not found.canonical:
                json_values.check_integers(found.json)
        except WrongCellError as error:
            problem = "holds an integer of more than 64 bits, which only a string can keep"
            raise self._wrong_cell(column, found.json.take(positions), error.cell, problem) from None
        if stored is None or found.type in (None, stored.type):
            return found, positions
        texts = json_values.as_cells(found)
        if (found.type, stored.type) == ("boolean", "text"):
            texts = pc.if_else(pc.equal(texts, "true"), *stored.booleans).cast(texts.type)
        return self._typed(column, texts, positions, stored), positions

    def as_written(self, column: SourceColumn, array: pa.Array) -> Values:
        """A column whose values have types of their own."""
        if column.syntax == "cell":
            texts = json_values.unguarded(json_values.cleaned(array))
            return json_values.of_json_cells(texts)
        return json_values.of_json(array) if column.syntax == "json" else json_values.of_typed(array)

    def unguarded(self, column: SourceColumn, texts: pa.Array, positions: pa.Array | None = None) -> pa.Array:
        if (bare := json_values.unguarded(texts)) is not texts:
            change = "lost the apostrophe that guards a formula in a spreadsheet"
            self._note(column, texts, pc.not_equal(bare, texts), positions, change)
        return bare

    def refusal(self, point: int, column: SourceColumn, problem: str, code: str) -> InvalidInputError:
        if column in self.dataset.holders:
            point = int(self.dataset.holders[column][point])
        return InvalidInputError(
            f"{place_of(self.dataset.source, self.dataset.row_of(point), column)}: {problem}", code
        )

    def _of_cells(
        self, column: SourceColumn, distinct: pa.Array, positions: pa.Array, stored: StoredType | None
    ) -> Values:
        texts = self.unguarded(column, json_values.cleaned(distinct, self.options.markers), positions)
        texts = pc.utf8_normalize(texts, "NFC") if pc.all(pc.string_is_ascii(texts)).as_py() is False else texts
        found = self._typed(column, texts, positions, stored)
        if found.type != "number" and texts.null_count and not self.options.na:
            written = json_values.cleaned(distinct)
            marked = pc.and_(texts.is_null(), written.is_valid())
            self._note(column, written, marked, positions, "counted as missing; `na` names the markers")
        if found.type == "number" and (column is self.roles.label or column in self.roles.projection.categorical):
            self._note_merged_numbers(column, texts, found, positions)
        return found

    def _typed(self, column: SourceColumn, texts: pa.Array, positions: pa.Array, stored: StoredType | None) -> Values:
        mark = self.roles.projection.decimal if column.syntax == "cell" else "."
        try:
            return json_values.of_cells(texts, mark, stored.type if stored else None)
        except WrongCellError as error:
            assert stored
            problem = f"is not {_EXPECTED[stored.type]}, and the index holds {stored.type}s here"
            raise self._wrong_cell(column, texts.take(positions), error.cell, problem) from None

    def _wrong_cell(self, column: SourceColumn, texts: pa.Array, cell: str, problem: str) -> InvalidInputError:
        return self.refusal(
            pc.index(texts, cell).as_py(), column, f"{cells.quoted(cell)} {problem}", "wrong_column_type"
        )

    def _note_merged_numbers(self, column: SourceColumn, texts: pa.Array, found: Values, positions: pa.Array) -> None:
        """Versions such as 1.1 and 1.10 are one number."""
        numbers = found.json.cast(pa.float64()) if pc.any(pc.match_substring(found.json, ".")).as_py() else found.json
        spellings = pa.table({"number": numbers, "text": texts}).drop_null()
        counts = spellings.group_by("number", use_threads=False).aggregate([("text", "count_distinct")])
        merged = counts["number"].filter(pc.greater(counts["text_count_distinct"], 1)).combine_chunks()
        change = "spell one number in several ways, and became one value"
        self._note(column, texts, pc.is_in(numbers, merged), positions, change)

    def _note(
        self, column: SourceColumn, texts: pa.Array, changed: pa.Array, positions: pa.Array | None, change: str
    ) -> None:
        if changed.true_count:
            count = (changed if positions is None else changed.take(positions)).true_count
            examples = cells.listed(texts.filter(changed).unique()[:3].to_pylist())
            self.notes.append(f"In {listed([column])}, {count:,} of the cells ({examples}) {change}.")
