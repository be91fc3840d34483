"""Pages of points as files that import reads back."""

import itertools
import pickle
import tempfile
from collections.abc import Iterable, Sequence
from typing import IO, NamedTuple

import orjson

from knnd.cli import spreadsheet
from knnd.client.types import Page
from knnd.errors import InvalidInputError
from knnd.model.names import folded

_MOST_FIELDS = 2_000


class Layout(NamedTuple):
    """The columns of an exported file, as far as import must be told of them."""

    id_column: str = "id"
    beside_features: Sequence[str] = ()


def write_json_lines(pages: Iterable[Page], file: IO[bytes]) -> Layout:
    for page in pages:
        # Written together, vectors take a fraction of the time.
        vectors = map(str.encode, spreadsheet.number_rows(page["vectors"]))
        points = zip(map(orjson.dumps, page["ids"].tolist()), vectors, map(orjson.dumps, page["metadata"]), strict=True)
        file.write(b"".join([b'{"id":%b,"vector":[%b],"metadata":%b}\n' % point for point in points]))
    return Layout()


def write_csv(pages: Iterable[Page], features: Sequence[str] | None, file: IO[bytes]) -> Layout:
    """The id, a column for each named feature or one for the vector, and a column for each metadata field."""
    fields: dict[str, None] = {}
    widths = []
    # The header needs the fields of all pages, so their rows wait in a file.
    with tempfile.TemporaryFile() as waiting:
        for page in pages:
            fields |= dict.fromkeys(itertools.chain.from_iterable(page["metadata"]))
            if len(fields) > _MOST_FIELDS:
                raise InvalidInputError(f"the metadata has over {_MOST_FIELDS:,} fields; export to a .jsonl file")
            pickle.dump(_rows(page, bool(features), fields), waiting)
            widths.append(len(fields))
        taken: set[str] = set()
        vector = [_unused(name, taken) for name in features or ()]
        metadata = [_unused(name, taken) for name in fields]
        id_column = _unused("id", taken)
        file.write(spreadsheet.header([id_column, *(vector or [_unused("vector", taken)]), *metadata]))
        waiting.seek(0)
        for width in widths:
            file.write(spreadsheet.lines(pickle.load(waiting), "," * (len(fields) - width) + "\n"))
    return Layout(id_column, [name for name in metadata if name != "label"] if features else ())


def _rows(page: Page, named: bool, fields: Iterable[str]) -> list[str]:
    return spreadsheet.rows(
        [
            spreadsheet.cells(page["ids"]),
            (spreadsheet.number_rows if named else spreadsheet.cells)(page["vectors"]),
            *(spreadsheet.cells([metadata.get(field) for metadata in page["metadata"]]) for field in fields),
        ]
    )


def _unused(name: str, taken: set[str]) -> str:
    """Import tells columns apart whatever their case, so a later name gives way to an earlier one."""
    while folded(name) in taken:
        name = f"_{name}"
    taken.add(folded(name))
    return name
