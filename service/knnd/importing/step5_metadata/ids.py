"""The id column as integers or texts."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnd.importing import cells
from knnd.importing.source import SourceColumn
from knnd.importing.step5_metadata import json_values
from knnd.importing.step5_metadata.columns import ColumnReader
from knnd.importing.step5_metadata.json_objects import as_texts
from knnd.resources import threads
from knnd.store.points import Ids
from knnd.store.protocol import IdKind


def read_ids(reader: ColumnReader, column: SourceColumn, kind: IdKind | None) -> Ids:
    """NA and the like are ids as good as any, so only a blank cell is missing."""
    kept = reader.dataset.kept[column]
    if column.syntax == "cell" and column not in reader.roles.parsed:
        chunks = threads.run(json_values.cleaned, kept.chunks)
        texts, is_text = reader.unguarded(column, pa.concat_arrays(chunks)), False
    else:
        typed = reader.as_written(column, kept.combine_chunks())
        texts, is_text = json_values.as_cells(typed), typed.type == "text"
    if texts.null_count:
        raise reader.refusal(pc.index(texts.is_null(), True).as_py(), column, "the id is missing", "invalid_id")
    if kind == "string" or (is_text and kind is None):
        return as_texts(texts)
    integers = _integers(texts, reader.roles.projection.decimal)
    if isinstance(integers, int) and kind:
        problem = f"{cells.quoted(texts[integers].as_py())} is no integer; this index holds integer ids"
        raise reader.refusal(integers, column, problem, "wrong_id_kind")
    return as_texts(texts) if isinstance(integers, int) else integers


def _integers(texts: pa.Array, mark: str) -> Ids | int:
    """The integers, or the position of the first text that is none. Spreadsheets may write 7 as 7.0."""
    for some in (texts[:1], texts):  # Text ids mostly show in the first row.
        whole = pc.match_substring_regex(some, rf"^(?:0|-?[1-9][0-9]*)(?:[{mark}]0+)?$")
        if whole.false_count:
            return int(pc.index(whole, False).as_py())
    if pc.any(pc.match_substring(texts, mark)).as_py():
        texts = pc.replace_substring_regex(texts, f"[{mark}]0+$", "")
    try:
        return np.array(texts.cast(pa.int64()))
    except pa.ArrowInvalid:
        return int(np.abs(texts.cast(pa.float64()).to_numpy()).argmax())
